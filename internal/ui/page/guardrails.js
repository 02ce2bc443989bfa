// The Guardrails panel: a policy's rules in the order in which they decide.

import { call } from './api.js';
import { isUp } from './desk.js';
import { $, badge, count, h, lines, refill, toast } from './dom.js';
import { edit, last } from './editor.js';

const pageSize = 300; // of rules, and of lines of text

const unfolded = new Set();
let current = { workspace: '', workspaces: [], shown: pageSize };

export async function load(workspace, workspaces) {
  const mine = (current = { workspace, workspaces, shown: workspace === current.workspace ? current.shown : pageSize });
  try {
    mine.policy = await call('rules', { workspace });
  } catch (error) {
    mine.error = error;
  }
  if (mine === current) draw();
}

// offer previews the rule for a refused record. It is asked for again, since the policy may have changed while the record was open.
export async function offer(record) {
  try {
    const { workspace, version, rule, reason } = await call('offer', { key: record.key });
    if (!rule) return toast(`No rule is offered, since ${reason}`, true);
    const policy = await call('rules', { workspace });
    // The rule was checked in the first place of that very version, and saving fails if the policy is another by then.
    edit(workspace, { ...policy, version }, { title: `Allow what was refused in ${workspace}`, line: 0, text: rule, before: policy.entries?.[0]?.line ?? last });
  } catch (error) {
    toast(error.message, true);
  }
}

function cells(r) {
  const everything = r.protocol === 'tcp' ? 'not inspected' : 'all';
  return [
    h('td', badge(r.verdict)), h('td', r.protocol), h('td', h('code', r.host || 'all other traffic')),
    h('td', r.list ? h('code', r.list.replaceAll(',', ', ')) : r.host && h('span.dim', everything)), h('td', h('code', r.on)),
  ];
}

function entryRows(entry, i, entries, open) {
  const { line, text, kind } = entry;
  const rows = entry.rows ?? [];
  const tool = (label, name, change, disabled = false) =>
    h('button.plain', { 'data-key': `${name} ${text}`, 'aria-label': `${name}: ${text}`, title: name, disabled: disabled || Boolean(current.policy.untrusted), onclick: () => open({ line, text, before: 0, ...change }) }, label);
  const tools = h('td.tools',
    tool('↑', 'Move up', { title: 'Move a rule', before: entries[i - 1]?.line }, i === 0),
    tool('↓', 'Move down', { title: 'Move a rule', before: entries[i + 2]?.line ?? last }, i === entries.length - 1),
    tool('Edit', 'Edit', { title: 'Change a rule' }, kind === 'include'),
    tool('Remove', 'Remove', { title: 'Remove a rule', text: '', fixed: text }));
  if (kind === 'rule') return h('tr', { title: entry.comment }, h('td.num.dim', line), cells(rows[0]), tools);
  const toggle = () => {
    if (!unfolded.delete(text)) unfolded.add(text);
    draw();
  };
  return [
    h('tr', h('td.num.dim', line), h('td', badge('tag', kind === 'use' ? 'preset' : 'include')),
      h('td', { colspan: 4 }, h('button.fold', { 'data-key': `fold ${text}`, 'aria-expanded': unfolded.has(text), onclick: toggle }, h('code', text), h('span.dim', count(rows.length, 'rule')))), tools),
    unfolded.has(text) && borrowed(rows, (r) => (kind === 'use' ? 'built in' : r.source)),
  ];
}

const borrowed = (rows, source) => [
  rows.slice(0, current.shown).map((r) => h('tr.borrowed', h('td'), cells(r), h('td.num.dim', source(r)))), more(rows.length),
];

const showMore = (total) => total > current.shown && h('button.small', { 'data-key': 'more', onclick: () => { current.shown += pageSize; draw(); } }, `Show more of the ${total}`);

const more = (total) => total > current.shown && h('tr', h('td'), h('td', { colspan: 6 }, showMore(total)));

const table = (...rows) => h('table.rules',
  h('thead', h('tr', h('th.num', 'Line'), ['Verdict', 'Protocol', 'Host', 'Methods', 'On', ''].map((name) => h('th', name)))), h('tbody', rows));

function draw() {
  const { workspace, workspaces, policy, error } = current;
  if (error) {
    return refill($('guardrails'), h('div.card.empty', h('h1', `The policy of ${workspace} cannot be read`), h('div.problem', lines(error.message)),
      h('p', 'A running workspace keeps the last policy that worked.'), h('button', { onclick: () => load(workspace, workspaces) }, 'Try again')));
  }
  if (!policy) return;
  const entries = policy.entries ?? [];
  const open = (change) => edit(workspace, policy, change, () => load(workspace, workspaces));
  const disabled = Boolean(policy.untrusted);
  const running = workspaces.filter((w) => isUp(w) && policy.users?.includes(w.name)).map((w) => w.name);
  const text = policy.text.replace(/\n$/, '').split('\n');
  const inherited = policy.default_source && !policy.default_line;
  refill($('guardrails'),
    h('div.bar', h('div.grow', h('h1', `Rules of ${workspace}`), h('p.dim',
      policy.builtin ? ['The built-in policy. An edit saves it as ', h('code', policy.path)] : h('code', policy.path),
      running.length ? ` · applies at once to ${running.join(', ')}` : ' · no running workspace uses it')),
    h('button.primary', { id: 'add', 'data-key': 'add', disabled, onclick: () => open({ title: 'Add a rule', line: 0, text: '', before: last }) }, 'Add a rule')),
    policy.untrusted && h('p.problem', policy.untrusted),
    policy.warnings?.map((warning) => h('p.warning', warning)),
    h('div.card',
      table(entries.slice(0, current.shown).map((entry, i) => entryRows(entry, i, entries, open)), more(entries.length),
        entries.length === 0 && h('tr', h('td'), h('td.dim', { colspan: 6 }, 'No rules yet, so all traffic is unmatched.'))),
      h('footer', h('div.grow', h('b', 'Unmatched traffic'), h('div.dim', 'The first rule that covers a request decides. This is for what none covers.', inherited && ` It is set at ${policy.default_source}.`)),
        h('div.segments', { role: 'group', 'aria-label': 'Unmatched traffic' }, ['Deny', 'Ask', 'Allow'].map((label) => {
          const text = `default ${label.toLowerCase()}`;
          const holds = text === `default ${policy.default}`;
          return h('button', { 'data-key': text, 'aria-pressed': holds, disabled: !holds && (disabled || Boolean(inherited)),
            onclick: () => holds || open({ title: 'Change what happens to unmatched traffic', line: policy.default_line, text, fixed: text, before: 0 }) }, label);
        })))),
    policy.base && [h('h2', 'Base rules'), h('p.dim', "This machine's own. They are judged too, the stricter verdict holds, and this page cannot change them."),
      h('div.card', table(borrowed(policy.base, (r) => r.source)))],
    h('h2', 'Rule text'),
    h('div.card.source', text.slice(0, current.shown).map((line, i) =>
      h('div', h('span.num.dim', i + 1), h(line.trimStart().startsWith('#') ? 'code.dim' : 'code', line.replaceAll('\t', '    ')))), showMore(text.length)));
}
