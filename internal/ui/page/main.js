import { call, signIn } from './api.js';
import { isUp, showDesk } from './desk.js';
import { $, fill } from './dom.js';
import * as guardrails from './guardrails.js';
import * as timeline from './timeline.js';

let session;
let workspaces = [];

// The rules on show are those of the chosen workspace, or else of the one that the user most likely means.
function rulesWorkspace() {
  const running = workspaces.filter(isUp).map((w) => w.name);
  return timeline.filter.workspace || (session.chosen || running.includes(session.workspace) ? session.workspace : running[0] ?? session.workspace);
}

function show(view) {
  for (const name of ['timeline', 'guardrails']) {
    $(name).hidden = name !== view;
    $(`to-${name}`).setAttribute('aria-current', name === view ? 'page' : 'false');
  }
  if (view === 'guardrails') guardrails.load(rulesWorkspace(), workspaces);
  else timeline.draw();
}

function choose(workspace) {
  timeline.narrow({ workspace });
  showDesk(workspaces, workspace, choose);
  rereadRules();
}

function rereadRules() {
  if (!$('guardrails').hidden && !$('editor').open) show('guardrails');
}

function setLink(state, text) {
  if ($('link').textContent !== text) fill($('link'), text).className = state;
}

function lock() {
  $('app').hidden = true;
  $('locked').hidden = false;
  setLink('down', 'No token');
}

async function refresh() {
  const statuses = () => workspaces.map((w) => `${w.name} ${w.status}`).join();
  const before = statuses();
  workspaces = await call('state');
  if (statuses() !== before) rereadRules();
  showDesk(workspaces, timeline.filter.workspace, choose);
}

async function poll() {
  try {
    await Promise.all([refresh(), timeline.follow()]);
    setLink('live', 'Live');
  } catch (error) {
    if (error.status === 401) return lock();
    setLink('down', error.status ? error.message : 'verbot ui does not answer; is it still running?');
  }
  setTimeout(poll, 600);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]') || event.target.matches('input[type=search], select')) return;
  const act = {
    t: () => show('timeline'),
    g: () => show('guardrails'),
    '/': () => { show('timeline'); $('search').focus(); },
    j: () => timeline.step(1),
    k: () => timeline.step(-1),
    q: () => $('questions').firstElementChild?.focus(),
    '?': () => $('keys').showModal(),
    Escape: () => timeline.select(null),
  }[event.key];
  if (act) {
    event.preventDefault();
    act();
  }
}

addEventListener('hashchange', () => location.reload()); // the address of a new launch on the same port

try {
  session = await signIn();
} catch {
  lock();
}
if (session) {
  $('app').hidden = false;
  $('to-timeline').onclick = () => show('timeline');
  $('to-guardrails').onclick = () => show('guardrails');
  $('help').onclick = () => $('keys').showModal();
  $('keys-close').onclick = () => $('keys').close();
  addEventListener('keydown', onKey);
  addEventListener('focus', rereadRules); // back from an editor
  timeline.start(session.only ? session.workspace : '', guardrails.offer);
  addEventListener('controlled', refresh);
  poll();
}
