// The page of `hs-hub review`.
import { $, ask, element, showProblem, targetIn, translatePage, verdictOn } from "./common.js";
import { say } from "./messages.js";

const VIEWS = ["open", "flagged", "doubtful", "unscored", "passed", "decided", "all"];
const TARGETS = ["origin", "roma", "muslims", "jews", "women", "lgbt", "disability"];
const LABELS = ["hate", "not_hate"];
const PAGE_ROWS = 30;
// The next page is fetched, and words are marked, this many comments ahead.
const AHEAD = 3;

let comments = [];
let current;
const history = []; // each decision's comment, and the label that it had before
let steps = Promise.resolve();
let failures = 0;
let isMarking = false;

// Steps run in order, so that quick keys each reach the comment meant. Those typed ahead of a failure are dropped.
function inTurn(step) {
  const before = failures;
  steps = steps.then(() => before === failures && step());
}

function fail(sentence, failure) {
  failures += 1;
  showProblem(sentence, failure.message);
}

function showProgress({ decided, open, has_targets }) {
  const unscored = open.unscored ? ` ${say("alsoUnscored", open.unscored)}` : "";
  $("#status").textContent = say("progress", decided, open.flagged, open.doubtful) + unscored;
  $("#target-field").hidden = !has_targets;
  $("#undo").disabled = !history.length;
}

// Where the words that the file lists stand in the text, in code points.
function spansOf(text, words) {
  if (!words.length) return [];
  const choices = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).sort((one, other) => other.length - one.length);
  const wholeWord = new RegExp(`(?:(?<![\\p{L}\\p{N}])|(?![\\p{L}\\p{N}]))(?:${choices.join("|")})(?:(?![\\p{L}\\p{N}])|(?<![\\p{L}\\p{N}]))`, "gu");
  const length = (part) => Array.from(part).length;
  let [unit, point] = [0, 0];
  return Array.from(text.matchAll(wholeWord), (found) => {
    [unit, point] = [found.index, point + length(text.slice(unit, found.index))];
    return { start: point, end: point + length(found[0]) };
  });
}

function showDecision(comment) {
  comment.card.classList.toggle("decided", Boolean(comment.decision));
  for (const button of comment.card.querySelectorAll("button")) button.ariaPressed = String(button.value === comment.decision);
}

function addCard(comment) {
  comment.spans = spansOf(comment.text, comment.words ?? []);
  comment.lacksReasons = comment.kind === "flagged" ? !comment.words || !comment.target : comment.kind === "doubtful" && !comment.words;
  const cells = comment.columns.map(([name, cell]) => element("div", "", element("dt", "", name), element("dd", "", cell)));
  const buttons = LABELS.map((label) => {
    const button = Object.assign(element("button", "", say(`decide ${label}`)), { value: label });
    button.onclick = () => inTurn(() => decide(comment, comment.decision === label ? null : label));
    return button;
  });
  const parts = [verdictOn(comment, say("row", comment.row)), element("dl", "quiet", ...cells), element("p", "controls", ...buttons)];
  comment.card = Object.assign(element("li", comment.kind, ...parts), { tabIndex: -1 });
  comment.card.addEventListener("focusin", () => select(comment));
  showDecision(comment);
  return comment.card;
}

// Where the file lacks the words or the target, the model gives them for the comments in sight, one at a time.
async function markAhead() {
  const first = Math.max(0, comments.indexOf(current));
  const comment = comments.slice(first, first + 1 + AHEAD).find((one) => one.lacksReasons);
  if (isMarking || !comment) return;
  isMarking = true;
  const result = await ask("GET", `comments/${comment.place}/explanation`).catch(() => null);
  comment.lacksReasons = false;
  if (result && !comment.words) comment.spans = result.explanation;
  if (result && comment.kind === "flagged") comment.target ??= targetIn(result);
  $(".answer", comment.card).replaceWith(verdictOn(comment, say("row", comment.row)));
  if (!result && !comment.words) $(".answer", comment.card).append(element("p", "quiet", say("noMarks")));
  isMarking = false;
  markAhead();
}

function select(comment) {
  current?.card.classList.remove("current");
  current = comment;
  current?.card.classList.add("current");
  markAhead();
}

async function load(isNew) {
  const after = isNew ? -1 : comments.at(-1).place;
  const body = { show: $("#show").value, target: $("#target").value, search: $("#search").value, after };
  let page;
  try {
    page = await ask("POST", "comments", { body });
  } catch (failure) {
    return fail(say("unloaded"), failure);
  }
  if (isNew) {
    comments = [];
    $("#comments").replaceChildren();
    showProblem();
  }
  comments.push(...page.comments);
  $("#comments").append(...page.comments.map(addCard));
  $("#more").hidden = page.comments.length < PAGE_ROWS;
  $("#nothing").hidden = comments.length > 0;
  $("#files").textContent = say("files", page.file, page.decisions);
  showProgress(page.progress);
  if (isNew) select(comments[0]);
}

async function goTo(position) {
  if (position + AHEAD >= comments.length && !$("#more").hidden) await load(false);
  const comment = comments[position];
  if (!comment) return;
  select(comment);
  comment.card.focus({ preventScroll: true });
  comment.card.scrollIntoView({ block: "nearest" });
}

// Gives the queue's progress, or nothing if the decision was not saved.
async function save(comment, label) {
  try {
    const progress = await ask("PUT", `comments/${comment.place}`, { body: { key: comment.key, label } });
    showProblem();
    comment.decision = label;
    showDecision(comment);
    return progress;
  } catch (failure) {
    fail(say("unsaved", comment.row), failure);
  }
}

async function decide(comment, label) {
  const before = comment?.decision;
  const progress = comment && (await save(comment, label));
  if (!progress) return;
  history.push([comment, before]);
  showProgress(progress);
  await goTo(comments.indexOf(comment) + (label ? 1 : 0));
}

async function undo() {
  if (!history.length) return;
  const [earlier, label] = history.at(-1);
  // The list may have been loaded anew since, with another card for it or none.
  const listed = () => comments.find((one) => one.place === earlier.place);
  const progress = await save(listed() ?? earlier, label);
  if (!progress) return;
  history.pop();
  showProgress(progress);
  if (!listed()) await load(true);
  await goTo(comments.indexOf(listed()));
}

const KEYS = {
  1: () => decide(current, "hate"),
  2: () => decide(current, "not_hate"),
  z: undo,
  j: () => goTo(comments.indexOf(current) + 1),
  k: () => goTo(comments.indexOf(current) - 1),
  "/": () => $("#search").focus(),
};

translatePage();
$("#show").append(...VIEWS.map((view) => new Option(say(`show ${view}`), view)));
$("#target").append(new Option(say("anyone"), ""), ...TARGETS.map((target) => new Option(say(target), target)));
$("form").addEventListener("input", () => inTurn(() => load(true)));
$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  inTurn(() => goTo(0));
});
$("#more").onclick = () => inTurn(() => load(false));
$("#undo").onclick = () => inTurn(undo);
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!Object.hasOwn(KEYS, key) || event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (key === "/") KEYS[key](); // at once, or the letters that follow would be taken for keys
  else if (!event.repeat || "jk".includes(key)) inTurn(KEYS[key]); // a key held down must not decide a whole page
});
inTurn(() => load(true));
