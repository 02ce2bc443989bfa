// Workspaces, their waiting questions and their grants.

import { call } from './api.js';
import { $, action, clock, facts, fill, h, lines, refill, toast } from './dom.js';

// A question's buttons rest for this long after it has appeared or moved, so that no click meant for another lands on them.
const settleTime = 500;

const cards = new Map();
let shown;

export const isUp = (w) => w.status !== 'stopped' && w.status !== 'unused';

async function control(workspace, verb, more = {}) {
  try {
    toast(await call('control', { workspace, do: verb, ...more }));
    dispatchEvent(new Event('controlled'));
  } catch (error) {
    toast(error.message, true);
  }
}

export function showDesk(workspaces, chosen, choose) {
  showQuestions(workspaces.flatMap((w) => w.questions ?? []));
  const now = JSON.stringify([workspaces, chosen]);
  if (now === shown) return;
  shown = now;
  const pick = (name, ...label) => h('button.pick', { 'data-key': `pick ${name}`, 'aria-pressed': name === chosen, onclick: () => choose(name) }, label);
  const byState = workspaces.toSorted((a, b) => isUp(b) - isUp(a));
  refill($('workspaces'), h('li', pick('', h('span.name', 'All workspaces'))), byState.map((w) => {
    const verb = { running: 'pause', paused: 'resume' }[w.status];
    return h('li', { title: w.project },
      pick(w.name, h(`i.dot.${w.status}`), h('span.name', w.name), w.status !== 'running' && h('span.dim', w.status)),
      verb && h('button.small', { 'data-key': `hold ${w.name}`, 'aria-label': `${verb} ${w.name}`, onclick: () => control(w.name, verb) }, verb === 'pause' ? 'Pause' : 'Resume'));
  }));
  const grants = workspaces.flatMap((w) => w.grants ?? []);
  $('grants-section').hidden = grants.length === 0;
  refill($('grants'), grants.map((g) => h('li',
    h('div', h('div.guest', g.covers), h('div.dim', `${g.workspace}, until ${g.until ? clock(g.until) : 'the run ends'}`)),
    h('button.small', { 'data-key': g.id, onclick: () => control(g.workspace, 'revoke', { id: g.id }) }, 'Revoke'))));
}

// Cards stay in place from one poll to the next, and keep what the user has chosen in them.
function showQuestions(questions) {
  const waiting = new Map(questions.map((q) => [`${q.workspace} ${q.id}`, q]));
  for (const [key, card] of cards) {
    if (waiting.has(key)) continue;
    card.remove();
    cards.delete(key);
    for (const other of cards.values()) other.movedAt = performance.now();
  }
  for (const [key, q] of waiting) {
    if (!cards.has(key)) cards.set(key, $('questions').appendChild(cardOf(q)));
    const left = Math.max(0, Math.round((new Date(q.expires) - Date.now()) / 1000));
    fill(cards.get(key).querySelector('.left'), q.waiting > 1 && `${q.waiting} equal requests · `,
      q.expires && `refused in ${Math.floor(left / 60)}:${String(left % 60).padStart(2, '0')}`);
  }
  document.title = waiting.size ? `(${waiting.size}) verbot` : 'verbot';
}

function cardOf(q) {
  const scopes = Object.entries(q.kind === 'request' ? q.covers ?? {} : {});
  const answer = (label, verb, term, style = '') => h(`button.${style}`, {
    onclick: () => performance.now() - card.movedAt > settleTime &&
      control(q.workspace, verb, { id: q.id, for: term, scope: card.querySelector(':checked')?.value }),
  }, label);
  const [title, yes, no] = {
    tripwire: ['The tripwire has paused this workspace', 'Resume', 'End the run'],
    injection: ['This may be a prompt injection', 'Send it to the model', 'Deny'],
  }[q.kind] ?? [`${q.client || 'A program'} asks for approval`, 'Allow once', 'Deny'];
  const card = h(`article.card.question.${q.kind}`, { tabindex: -1 },
    h('header', h('h1.guest', title), h('span.dim', q.workspace), h('span.left.dim')),
    q.kind === 'request' ? h('div.actions', (q.actions ?? []).map(action), q.more > 0 && h('div.dim', `and ${q.more} more, none of them worse`)) : lines(q.summary),
    facts([
      ['At', q.host && h('code', `${q.host}:${q.port}`, q.method && `  ${q.method} ${q.path ?? ''}`)],
      ['Credential', q.credentials?.join(', ')],
      ['Asked by', q.rule && h('code', `${q.rule}: ${q.rule_text}`)],
      ['Note', q.note],
      ['Text', q.detail && h('code', q.detail)],
      ['A grant covers', scopes.map(([scope, covers], i) => h('label.check', h('input', { type: 'radio', name: `${q.workspace} ${q.id}`, value: scope, checked: i === 0 }), h('span.guest', covers)))],
    ]),
    h('footer', answer(no, 'deny', 'once', 'danger'), answer(yes, 'allow', 'once', 'primary'), scopes.length > 0 && [
      h('span.dim', 'or grant it for'), answer('5 minutes', 'allow', '5m'), answer('1 hour', 'allow', '1h'), answer('the rest of the run', 'allow', 'session')]));
  card.movedAt = performance.now();
  return card;
}
