// Puts the page together: whose desk is showing, and which view of it.

import { withQuery } from "./api.js";
import { Chat } from "./chat/chat.js";
import { Composer } from "./chat/composer.js";
import { History } from "./chat/history.js";
import { unavailable, welcome } from "./chat/welcome.js";
import { Desk } from "./desk.js";
import { byId, h, painter, setChildren, setText, slot } from "./dom.js";
import { Inspector } from "./inspector/inspector.js";
import { SignIn } from "./sign-in.js";
import { recall, remember } from "./storage.js";
import { startTheme } from "./theme.js";

const TICK_MILLISECONDS = 1000;
const DURABLE_VIEWS = ["inbox", "decisions"];

/** A link names an agent and an item of its inbox. It waits here until someone is signed in. */
const link = new URLSearchParams(location.search);
let linked = link.get("item");
let agentName = link.get("agent") ?? recall("sessionStorage", "agent");

const chat = new Chat();
const chats = new History(() => showView("chat"));
const composer = new Composer();
const inspector = new Inspector();
const signIn = new SignIn(openDesk);
const desks = new Map();
let desk = null;
let view = "chat";

const showAgents = slot(byId("agent"), (agents) => agents.map(({ name }) => h("option", { value: name }, name)));
const showWelcome = slot(byId("welcome"), (thread, error) =>
  thread ? !thread.loading && welcome(thread) : error && unavailable(error, () => signIn.refresh({ now: true })),
);
const repaint = painter(paint);

function paint() {
  const thread = desk?.threads.current ?? null;
  byId("welcome").hidden = Boolean(thread?.transcript.messages.length);
  showWelcome(thread, signIn.error, thread?.loading);
  composer.show(thread);
  if (!desk) return;
  chat.show(thread);
  chats.show(desk.threads);
  inspector.show(thread);
  setText(byId("inbox-count"), desk.inbox?.count ?? "");
  const item = view === "inbox" && desk.inbox.item?.id;
  const address = new URL(withQuery(location.pathname, { agent: item && desk.agent.name, item }), location).href;
  if (address !== location.href) history.replaceState(null, "", address);
}

function openDesk() {
  const { api, listing } = signIn;
  const before = desk;
  desk = null;
  const agent = listing?.agents.find(({ name }) => name === agentName) ?? listing?.agents[0];
  if (agent) {
    const [me, { durable }] = [listing.caller?.id ?? "anonymous", listing];
    const owner = JSON.stringify([api.key, me, agent.name, durable]);
    if (!desks.has(owner)) desks.set(owner, new Desk(api, agent, { durable, me, changed: repaint }));
    desk = desks.get(owner);
    showAgents(listing.agents);
    byId("agent").value = agentName = agent.name;
    document.title = `${agent.name} · agui playground`;
    remember("sessionStorage", "agent", agent.name);
    for (const name of DURABLE_VIEWS) byId(`view-${name}`).hidden = !durable;
  }
  if (before !== desk) before?.refresh(null);
  document.body.classList.toggle("signed-out", !desk);
  for (const name of DURABLE_VIEWS) setChildren(byId(name), desk?.[name] ? [desk[name].element] : []);
  if (linked && desk?.inbox) {
    desk.inbox.open(linked);
    [linked, view] = [null, "inbox"];
  }
  showView(view);
}

function showView(wanted) {
  view = desk && !desk.inbox && DURABLE_VIEWS.includes(wanted) ? "chat" : wanted;
  document.body.dataset.view = desk ? view : "chat";
  for (const tab of byId("views").children) tab.setAttribute("aria-current", tab.id === `view-${view}`);
  desk?.refresh(view);
  paint(); // Now, so that nothing of the last desk or thread is left to click.
}

function tick() {
  if (!document.hidden) signIn.refresh();
  desk?.refresh(document.hidden ? null : view);
}

startTheme();
byId("agent").addEventListener("change", ({ target }) => {
  agentName = target.value;
  openDesk();
});
byId("new-chat").addEventListener("click", () => {
  desk?.threads.open();
  showView("chat");
  byId("message").focus();
});
for (const tab of byId("views").children) tab.addEventListener("click", () => showView(tab.id.replace("view-", "")));
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing && !DURABLE_VIEWS.includes(view)) desk?.threads.current.stop();
});
document.addEventListener("visibilitychange", tick);
setInterval(tick, TICK_MILLISECONDS);
signIn.start();
