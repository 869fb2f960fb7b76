// The page of `hs-hub serve`.
import { $, KINDS, ask, element, showProblem, targetIn, translatePage, verdictOn } from "./common.js";
import { say } from "./messages.js";

let running = new AbortController();

function judged(result) {
  if (!result.has_words) return { kind: "wordless" };
  return {
    kind: result.label === "hate" ? "flagged" : result.review ? "doubtful" : "passed",
    doubtful: result.review,
    probability: result.hate_probability,
    toxicity: result.toxicity_probability,
    // Only words that point to hate are marked.
    ...(result.label === "hate" && { spans: result.explanation, target: targetIn(result) }),
  };
}

function show(comment, shown) {
  const reason = comment.failure && element("p", "quiet", comment.failure.message);
  const card = element("li", comment.kind, verdictOn(comment, comment.line && say("line", comment.line)), reason);
  const urgency = (one) => 2 * KINDS.indexOf(one.kind) - (one.probability ?? 0);
  const place = shown.filter((other) => urgency(other) <= urgency(comment)).length;
  $("#comments").insertBefore(card, $("#comments").children[place]);
  shown.push(comment);
}

// Lines 3, 4, 5 and 9 as "3–5, 9".
function ranges(lines) {
  const runs = [];
  for (const line of lines) {
    if (runs.at(-1)?.[1] === line - 1) runs.at(-1)[1] = line;
    else runs.push([line, line]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");
}

function sumUp(comments, lines) {
  const failed = comments.filter((comment) => comment.failure);
  const count = (kind) => comments.filter((comment) => comment.kind === kind).length;
  const checked = comments.length - failed.length;
  const note = comments.length > 1 ? say("worstFirst") : lines > 1 ? say("asOne", lines) : "";
  $("#status").textContent = checked ? `${say("checked", count("flagged"), count("doubtful"), checked)} ${note}`.trim() : "";
  $("#legend").hidden = !$("#comments mark");
  if (!failed.length) return;
  const which = failed[0].line ? say("uncheckedLines", ranges(failed.map((comment) => comment.line))) : say("uncheckedOne");
  showProblem(which, ...new Set(failed.map((comment) => comment.failure.message)));
}

async function check() {
  running.abort();
  const { signal } = (running = new AbortController());
  const whole = $("#texts").value;
  const lines = whole.split("\n").map((text, index) => ({ text, line: index + 1 })).filter(({ text }) => text.trim());
  const comments = $("#lines").checked ? lines : [{ text: whole }];
  const shown = [];
  let fatal; // a failure that the comments after it would meet too
  $("#comments").replaceChildren();
  showProblem();
  for (const [index, comment] of comments.entries()) {
    $("#status").textContent = say("checking", index + 1, comments.length);
    try {
      if (fatal) throw fatal;
      const [result] = await ask("POST", "explain", { body: { inputs: comment.text }, key: $("#key").value.trim(), signal });
      Object.assign(comment, judged(result));
    } catch (failure) {
      Object.assign(comment, { kind: "unscored", failure });
      if (failure.cause !== "tooLong") fatal = failure;
      if (failure.cause === "wrongKey") $("#key-field").hidden = false;
    }
    if (signal.aborted) return;
    show(comment, shown);
  }
  sumUp(comments, lines.length);
}

translatePage();
$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  check();
});
$("#texts").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});
// If this fails, so will the first check, which says why.
ask("GET", "health").then((health) => ($("#key-field").hidden = !health.needs_key), () => {});
