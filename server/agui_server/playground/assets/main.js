// Puts the page together: the key, the choice of agent, and which view is showing.

import { Api } from "./api.js";
import { Chat } from "./chat/chat.js";
import { Composer } from "./chat/composer.js";
import { unavailable, welcome } from "./chat/welcome.js";
import { byId, h, painter, slot } from "./dom.js";
import { Inbox } from "./inbox.js";
import { Inspector } from "./inspector/inspector.js";
import { recall, remember } from "./storage.js";
import { startTheme } from "./theme.js";
import { Thread } from "./thread/thread.js";

const POLL_MILLISECONDS = 4000;

/** A webhook's link names an agent and an item of its inbox. */
const link = new URLSearchParams(location.search);
const api = new Api();
const chat = new Chat();
const composer = new Composer();
const inspector = new Inspector(api);
const inbox = new Inbox(api, (threadId, runId) => threadId === thread.id && thread.follow(runId));

/** By key and agent: a look at another agent loses nothing, and another key, which may be another person, sees nothing. */
const threads = new Map();
let listing = { agents: [], durable: false };
let listingError = null;
let listingRequests = 0;
let thread = null;

const showWelcome = slot(byId("welcome"), (shown, error) =>
  shown ? welcome(shown) : error && unavailable(error, loadAgents),
);

const repaint = painter(() => {
  byId("welcome").hidden = Boolean(thread?.runs.length);
  showWelcome(thread, listingError);
  composer.update();
  if (!thread) return;
  chat.show(thread);
  inspector.show(thread);
  inbox.noteRun(thread.runs.findLast((run) => run.status !== "running"));
});

function openAgent(name, { fresh = false } = {}) {
  const agent = listing.agents.find((each) => each.name === name) ?? listing.agents[0];
  const owner = JSON.stringify([api.key, agent.name]);
  if (fresh || !threads.has(owner)) {
    threads.get(owner)?.stop();
    threads.set(owner, new Thread(api, agent, { durable: listing.durable, changed: repaint }));
  }
  thread = threads.get(owner);
  byId("agent").value = agent.name;
  document.title = `${agent.name} · agui playground`;
  remember("sessionStorage", "agent", agent.name);
  composer.attach(thread);
  inbox.watch(listing.durable ? agent.name : null);
  repaint();
}

async function loadAgents() {
  const request = ++listingRequests;
  const answer = await api.get("agents").catch((error) => error);
  if (request !== listingRequests) return;
  listingError = answer instanceof Error ? answer : null;
  if (listingError) return repaint();
  listing = answer;
  byId("agent").replaceChildren(...listing.agents.map(({ name }) => h("option", { value: name }, name)));
  byId("agent").hidden = false;
  byId("view-inbox").hidden = !listing.durable;
  const isFirst = !thread;
  openAgent(thread?.agent.name ?? link.get("agent") ?? recall("sessionStorage", "agent"));
  if (isFirst && inbox.linked && listing.durable) showView("inbox");
}

function showView(view) {
  document.body.dataset.view = view;
  for (const tab of byId("views").children) tab.setAttribute("aria-current", tab.id === `view-${view}`);
  if (view === "inbox") inbox.tidy();
  repaint();
}

function startKeyField() {
  const field = byId("api-key");
  field.value = api.key = recall("sessionStorage", "key") ?? "";
  field.addEventListener("input", () => field.removeAttribute("aria-invalid"));
  field.addEventListener("change", () => {
    api.key = field.value.trim();
    remember("sessionStorage", "key", api.key);
    if (thread) openAgent(thread.agent.name);
    loadAgents();
  });
  byId("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    byId("message").focus();
  });
  api.onUnauthorized = () => {
    if (!field.hasAttribute("aria-invalid")) field.focus();
    field.setAttribute("aria-invalid", "true");
  };
}

startTheme();
startKeyField();
inbox.linked = link.get("item");
byId("agent").addEventListener("change", (event) => {
  inbox.linked = null;
  openAgent(event.target.value);
});
byId("new-chat").addEventListener("click", () => {
  if (thread) openAgent(thread.agent.name, { fresh: true });
  showView("chat");
  byId("message").focus();
});
for (const tab of byId("views").children) tab.addEventListener("click", () => showView(tab.id.replace("view-", "")));
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing && document.body.dataset.view !== "inbox") thread?.stop();
});
setInterval(() => {
  if (document.hidden) return;
  inbox.refresh();
  thread?.catchUp();
}, POLL_MILLISECONDS);
loadAgents();
