// Updates an open page in place, and follows a running job's log. The pages also work without it.
"use strict";

const LOG_MS = 1000;
const TIMEOUT_MS = 15_000;
// Browsers slow down on longer text. The page links to the whole log.
const MAX_LOG_CHARACTERS = 2_000_000;

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

// What keeps the page and the log from updating, if anything.
const troubles = new Map();

function report(what, trouble) {
  if (trouble) troubles.set(what, trouble);
  else troubles.delete(what);
  const [text = ""] = troubles.values();
  const notice = document.getElementById("connection");
  // A screen reader would announce the same text again.
  if (notice.textContent !== text) notice.textContent = text;
}

// Returns null if the request fails, so that the caller tries again later.
async function get(address, how) {
  let trouble = "The connection is lost, so this page may be out of date. Trying again…";
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) {
      const body = await response[how]();
      report(how, null);
      return body;
    }
    if (response.status === 401) trouble = "You are signed out, so this page no longer updates. Reload it to sign in.";
  } catch {
    // Reported below.
  }
  report(how, trouble);
  return null;
}

function show(page) {
  const focused = document.activeElement;
  Idiomorph.morph(document.querySelector("main"), page.querySelector("main"), {
    callbacks: {
      // `followLog` keeps the log, and the reader decides what is folded.
      beforeNodeMorphed: (node) => node.id !== "log",
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
  // An element loses the focus when it moves, as a row of the queue does.
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = page.title;
}

async function refreshPage() {
  let shown = null;
  for (let seconds; (seconds = document.querySelector("main").dataset.refresh); ) {
    await pause(seconds * 1000);
    if (document.hidden) {
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
    }
    const html = await get(location.href, "text");
    if (html === null || html === shown) continue;
    const page = new DOMParser().parseFromString(html, "text/html");
    // A proxy may answer with a page of its own, such as its sign-in form.
    if (!page.getElementById("connection")) report("text", "This page no longer updates. Reload it.");
    else show(page);
    shown = html;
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
  // While a Jenkins job runs, its log is the build's console. Then the job's own log takes its place.
  address.searchParams.delete("start");
  let last;
  while (!(last = await get(address, "json"))) await pause(LOG_MS);
  const upToDate = last.start === 0 ? log.textContent === last.text : log.textContent.endsWith(last.text);
  if (!upToDate) {
    log.textContent = last.text;
    log.scrollTop = log.scrollHeight;
  }
  delete log.dataset.follow;
}

const log = document.querySelector("#log[data-end]");
if (log && !new URLSearchParams(location.search).has("start")) log.scrollTop = log.scrollHeight;
if (log?.dataset.follow) followLog(log);
refreshPage();
