// What both pages share: a comment's card, and asking the server. Text only ever enters a page as text nodes.
import { language, say } from "./messages.js";

export const KINDS = ["flagged", "doubtful", "unscored", "passed", "wordless"];
const TIMEOUT_SECONDS = 60;
const CAUSES = { 401: "wrongKey", 409: "otherFile", 413: "tooLong", 422: "tooLong", 429: "busy" };

export const $ = (selector, root = document) => root.querySelector(selector);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

export function translatePage() {
  document.documentElement.lang = language;
  for (const part of document.querySelectorAll("[data-say]")) part.textContent = say(part.dataset.say);
  document.title = `${$("h1").textContent} · hs_hub`;
  $("#legend").append(element("mark", "", say("legendSample")), say("legend"));
}

export function showProblem(...sentences) {
  $("#problem").textContent = sentences.join(" ");
  $("#problem").hidden = !sentences.length;
}

// Its `cause` names its message.
function failure(cause, ...values) {
  return new Error(say(cause, ...values), { cause });
}

export async function ask(method, address, { body, key, signal } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key && !/^[ -~]+$/.test(key)) throw failure("wrongKey"); // no header could carry it
  if (key) headers.Authorization = `Bearer ${key}`;
  const clock = new AbortController();
  const timer = setTimeout(() => clock.abort(), 1000 * TIMEOUT_SECONDS);
  let response, answer;
  try {
    const signals = AbortSignal.any([clock.signal, signal].filter(Boolean));
    response = await fetch(address, { method, headers, body: JSON.stringify(body), signal: signals });
    answer = await response.json();
  } catch {
    if (clock.signal.aborted) throw failure("timeout");
    if (!response) throw failure("unreachable");
  } finally {
    clearTimeout(timer);
  }
  if (response.ok && answer !== undefined) return answer;
  if (response.status === 507) throw failure("disk", answer?.error);
  throw failure(CAUSES[response.status] ?? "broken", String(response.status));
}

// The likeliest group in a result of the pipeline.
export function targetIn(result) {
  return Object.entries(result.targets ?? {}).sort((one, other) => other[1] - one[1])[0]?.[0];
}

function markedText(text, spans) {
  const target = element("p", "text");
  target.lang = "it";
  const characters = Array.from(text); // the spans count code points
  let position = 0;
  for (const { start, end } of [...spans].sort((one, other) => one.start - other.start)) {
    target.append(characters.slice(position, start).join(""), element("mark", "", characters.slice(start, end).join("")));
    position = end;
  }
  target.append(characters.slice(position).join(""));
  return target;
}

const percent = (share) => `${Math.round(100 * share)}%`;

// The verdict and the text, which open a comment's card.
export function verdictOn({ text, kind, doubtful, probability, toxicity, target, spans = [] }, place) {
  const heading = element(
    "p",
    "heading",
    element("strong", "verdict", say(kind), target && ` ${say("against", say(target))}`),
    doubtful && element("span", "badge", say("lookAgain")),
    place && element("span", "place quiet", place),
  );
  const figures = [probability != null && say("probability", percent(probability)), toxicity != null && say("toxicity", percent(toxicity))];
  return element("div", "answer", heading, markedText(text, spans), element("p", "quiet", figures.filter(Boolean).join(" · ")));
}
