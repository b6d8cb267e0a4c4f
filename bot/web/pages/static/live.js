// Refreshes an open page and follows a running job's log. The pages also work without it.
"use strict";

const PAGE_MS = 5000;
const LOG_MS = 1000;
// Browsers slow down on longer text. The page links to the whole log.
const MAX_LOG_CHARACTERS = 2_000_000;

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

// Returns null if the request fails, so that the caller tries again later.
async function get(address, how) {
  try {
    const response = await fetch(address);
    return response.ok ? await response[how]() : null;
  } catch {
    return null;
  }
}

async function fetchPage() {
  const html = await get(location.href, "text");
  return html && new DOMParser().parseFromString(html, "text/html");
}

async function refreshPage() {
  let shown = document.querySelector("main").outerHTML;
  while (document.querySelector("main[data-refresh]")) {
    await pause(PAGE_MS);
    // Replacing the page would lose the reader's selection or keyboard focus.
    if (document.hidden || !getSelection().isCollapsed || document.querySelector("main a:focus-visible")) continue;
    const page = await fetchPage();
    const main = page?.querySelector("main");
    if (!main || main.outerHTML === shown) continue;
    shown = main.outerHTML;
    for (const details of main.querySelectorAll("details[id]")) {
      details.open = document.getElementById(details.id)?.open ?? details.open;
    }
    document.title = page.title;
    document.querySelector("main").replaceWith(main);
  }
}

async function followLog(log) {
  const address = new URL(log.dataset.follow, location.href);
  let end = Number(log.dataset.end);
  for (;;) {
    address.searchParams.set("start", end);
    const part = document.hidden ? null : await get(address, "json");
    if (part?.text) {
      const atBottom = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      log.append(part.text);
      if (log.textContent.length > MAX_LOG_CHARACTERS) {
        log.textContent = log.textContent.slice(-MAX_LOG_CHARACTERS / 2);
      }
      if (atBottom) log.scrollTop = log.scrollHeight;
    }
    if (part && !part.live && part.end >= part.size) break;
    const behind = part && part.end > end && part.end < part.size;
    end = Math.max(end, part?.end ?? 0);
    if (!behind) await pause(LOG_MS);
  }
  delete log.dataset.follow;
  const job = (await fetchPage())?.getElementById("job");
  if (job) document.getElementById("job").replaceWith(job);
}

const log = document.querySelector("#log[data-end]");
if (log && !new URLSearchParams(location.search).has("start")) log.scrollTop = log.scrollHeight;
if (log?.dataset.follow) followLog(log);
refreshPage();
