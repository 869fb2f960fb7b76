"use strict";

const $ = (selector, root = document) => root.querySelector(selector);
let latest = 0;

// Text only ever enters the page as text nodes.
function highlight(target, text, words) {
  const characters = Array.from(text); // the spans count code points
  let position = 0;
  for (const { start, end } of [...words].sort((a, b) => a.start - b.start)) {
    const mark = document.createElement("mark");
    mark.textContent = characters.slice(start, end).join("");
    target.append(characters.slice(position, start).join(""), mark);
    position = end;
  }
  target.append(characters.slice(position).join(""));
}

function show(text, result) {
  const item = $("#result").content.cloneNode(true);
  $("li", item).className = result.label;
  $(".verdict", item).textContent = result.label === "hate" ? "Hate" : "Not hate";
  $(".probability", item).textContent = `${Math.round(100 * result.hate_probability)}% probability of hate`;
  $(".review", item).hidden = !result.review;
  highlight($(".text", item), text, result.explanation);
  const votes = Object.entries(result.votes)
    .filter(([, { asked }]) => asked)
    .map(([family, { hate, asked }]) => `${family} ${hate}/${asked}`);
  $(".votes", item).textContent = votes.length
    ? `Votes for hate: ${votes.join(", ")}`
    : "No member voted: the student was sure.";
  $("#results").append(item);
}

async function explain(text) {
  const headers = { "Content-Type": "application/json" };
  if ($("#key").value) headers.Authorization = `Bearer ${$("#key").value}`;
  const response = await fetch("explain", { method: "POST", headers, body: JSON.stringify({ inputs: text }) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer[0];
}

$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const texts = $("#texts").value.split("\n").filter((text) => text.trim());
  $("#results").replaceChildren();
  try {
    for (const [index, text] of texts.entries()) {
      $("#status").textContent = `Checking ${index + 1} of ${texts.length}…`;
      const result = await explain(text);
      if (turn !== latest) return;
      show(text, result);
    }
    $("#status").textContent = `${document.querySelectorAll("li.hate").length} of ${texts.length} flagged.`;
  } catch (error) {
    if (turn === latest) $("#status").textContent = `Stopped: ${error.message}`;
  }
});

$("#texts").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});

fetch("health").then((response) => response.json()).then((health) => { $("#key-field").hidden = !health.needs_key; });
