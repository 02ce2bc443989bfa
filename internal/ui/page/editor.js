// The dialog for one edit. Only an edit whose preview is on show can be saved.

import { call } from './api.js';
import { $, badge, clip, clock, count, fill, h, lines, number, toast } from './dom.js';

export const last = -1;

const maxPlaces = 300;

// ruleFields returns the controls that write a rule's line, and a function that reads the line back into them.
function ruleFields(policy, line, changed) {
  const select = (options) => h('select', options.map((o) => h('option', o)));
  const input = (placeholder, list) => h('input', { placeholder, list, spellcheck: 'false', autocomplete: 'off' });
  const fields = {
    Verdict: select(['allow', 'ask', 'deny']), Protocol: select(policy.protocols), Host: input('api.example.com'), Methods: input('all', 'lists'), On: input('everything'),
  };
  fields.Protocol.value = 'web';
  const element = h('div.fields', Object.entries(fields).map(([label, field]) => h('label', label, field)),
    h('datalist', { id: 'lists' }, ['read-only', 'block-destructive', 'ask-before-write', 'write,destructive', 'GET,HEAD'].map((value) => h('option', { value }))));
  element.oninput = () => {
    const [verdict, protocol, host, list, on] = Object.values(fields).map((f) => f.value.trim());
    line.value = host && [verdict, protocol, host, list, on && `on ${on}`].filter(Boolean).join(' ');
    changed();
  };
  const shape = new RegExp(`^(allow|deny|ask)\\s+(?:(${policy.protocols.join('|')})\\s+)?(\\S+)(?:\\s+methods)?(?:\\s+(?!on\\s)(.+?))??(?:\\s+on\\s+(.+))?$`, 'i');
  const read = () => {
    const [whole, verdict, protocol = 'any', ...rest] = line.value.trim().match(shape) ?? [];
    element.hidden = /^\s*(use|include|default)\b/i.test(line.value);
    if (whole) [verdict.toLowerCase(), protocol.toLowerCase(), ...rest].forEach((value, i) => (Object.values(fields)[i].value = value ?? ''));
  };
  read();
  return [element, read];
}

function places(policy, change) {
  const others = (policy.entries ?? []).filter((e) => e.line !== change.line);
  const near = others.filter((e, i) => i === 0 || Math.abs(e.line - (change.line || others.at(-1).line)) < maxPlaces || e.line === change.before);
  const option = (value, text) => h('option', { value, selected: value === change.before }, text);
  return h('select', change.line > 0 && option(0, `Where it is, at line ${change.line}`),
    near.map((e) => option(e.line, `Before line ${e.line}: ${clip(e.text, 70)}`)), option(last, 'After all other rules'));
}

function outcome(p) {
  const summary = p.total === 0 ? 'There is no recorded traffic to try it on.'
    : [h('b', p.changed ? `${number(p.changed)} of ${count(p.total, 'request')} would change` : `None of ${count(p.total, 'request')} would change`),
      h('span.dim', ` · replayed from ${clock(p.since)} on`, p.undecided > 0 && ` · cannot tell for ${number(p.undecided)}`)];
  return [
    h('div.card.diff', p.diff ? p.diff.trimEnd().split('\n').filter((l) => !/^(@@|\\)/.test(l)).map((l) =>
      h(`code.${{ '+': 'added', '-': 'removed' }[l[0]] ?? 'dim'}`, `${l[0]} ${l.slice(1).replaceAll('\t', '    ')}`)) : h('code.dim', 'The file stays as it is.')),
    p.warnings?.map((warning) => h('p.warning', warning)),
    h('p', summary),
    p.groups.slice(0, 30).map((g) => h('div.group',
      h('div', g.was && [badge(g.was), '→'], badge(g.verdict, g.verdict === 'undecided' ? 'cannot tell' : g.verdict), h('b', number(g.count)), h('span.dim.guest', g.why || `by ${g.text || g.rule}`)),
      g.examples?.map((example) => h('code', example)))),
    p.groups.length > 30 && h('p.dim', `and ${p.groups.length - 30} more groups`),
  ];
}

// edit opens the dialog. With change.fixed, it shows that statement and has nothing to fill in.
export function edit(workspace, policy, change, closed) {
  const line = h('input.line', { id: 'line', spellcheck: 'false', autocomplete: 'off', placeholder: 'allow web api.example.com read-only, or: use npm', list: 'presets' });
  line.value = change.text;
  const place = places(policy, change);
  const result = h('div', { id: 'preview', 'aria-live': 'polite' });
  const save = h('button.primary', { id: 'save', type: 'submit' }, 'Save and apply');
  let previewed, timer, pending;

  const refuse = (error) => fill(result, h('div.problem', lines(error.message))).classList.remove('stale');
  async function preview() {
    const request = { workspace, version: policy.version, edit: { line: change.line, text: line.value.trim(), before: change.fixed ? 0 : Number(place.value) } };
    if (!request.edit.text && !change.fixed) return fill(result, h('p.dim', 'Name a host. The rule is tried on the recent trace before you save it.')).classList.remove('stale');
    const { signal } = (pending = new AbortController());
    try {
      const answer = await call('preview', request, signal);
      fill(result, outcome(answer)).classList.remove('stale');
      previewed = request;
      save.disabled = !answer.diff;
    } catch (error) {
      if (!signal.aborted) refuse(error);
    }
  }
  function changed(delay = 250) {
    save.disabled = true;
    result.classList.add('stale');
    pending?.abort();
    clearTimeout(timer);
    timer = setTimeout(preview, delay);
  }
  async function submit(event) {
    event.preventDefault();
    if (save.disabled) return;
    save.disabled = true;
    try {
      toast(`Saved ${await call('save', previewed)}`);
      $('editor').close();
    } catch (error) {
      refuse(error);
    }
  }

  const [fields, read] = ruleFields(policy, line, changed);
  line.oninput = () => { read(); changed(); };
  place.onchange = () => changed(0);
  fill($('editor'), h('form', { onsubmit: submit },
    h('header', h('h1', { id: 'editor-title' }, change.title), h('code.dim', policy.path.split('/').at(-1))),
    change.fixed ? h('p', h('code', change.fixed)) : [fields, h('label', 'Rule', line), h('label', 'Position', place)],
    h('datalist', { id: 'presets' }, policy.presets.map((name) => h('option', { value: `use ${name}` }))),
    result,
    h('footer', h('button', { type: 'button', onclick: () => $('editor').close() }, 'Cancel'), save)));
  $('editor').onclose = () => closed?.();
  $('editor').showModal();
  if (!change.fixed) (change.text ? line : fields.querySelector('input')).focus();
  changed(0);
}
