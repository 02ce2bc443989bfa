// One record: as a line of the timeline, and in full.

import { call } from './api.js';
import { action, badge, bytes, clip, clock, day, facts, fill, h, isThisYear, isToday } from './dom.js';

function verdict(r) {
  if (r.outcome) return badge(r.outcome, r.outcome === 'allowed' && r.verdict === 'ask' ? 'approved' : r.outcome);
  return r.kind === 'tripwire' && !r.alert ? badge('event', 'pause') : badge(['tripwire', 'injection', 'question'].includes(r.kind) ? r.kind : 'event', r.kind);
}

const usualPort = (r) => !r.port || r.port === { https: 443, http: 80 }[r.scheme];

const place = (r) => (usualPort(r) ? r.host : `${r.host?.includes(':') ? `[${r.host}]` : r.host}:${r.port}`) ?? '';

// The action that says most of a request is its worst, in a protocol other than plain HTTP.
function headline(r) {
  const decoded = (r.actions ?? []).filter((a) => a.protocol !== 'web');
  return decoded.find((a) => a.effect === 'destructive') ?? decoded.find((a) => a.effect !== 'read') ?? decoded[0];
}

function event(r) {
  if (r.hit) return h('span.what.guest', clip(`${r.hit.reason}: “${r.hit.passage}”`, 300));
  if (r.alert) return h('span.what.guest', clip(`${r.alert.level}: the placeholder of ${r.alert.credential} was on its way to ${place(r)}`, 300));
  if (!r.outcome) return h('span.what.guest', clip(r.message ?? '', 300), r.host && h('span.dim', clip(` · ${r.method ?? ''} ${place(r)}${r.path ?? ''}`, 300)));
  const a = headline(r);
  return h('code.what', h('b', clip(a ? a.verb || '?' : r.method || 'tcp', 40)), ' ', clip(place(r), 300), h('span.dim', clip(a ? ` ${a.resource}` : r.path ?? '', 300)));
}

export function line(r, attributes) {
  const time = clock(r.at);
  return h(`div.row.${r.alert || r.hit ? 'alarming' : ''}`, attributes,
    h('time.dim', { title: time }, isToday(r.at) ? time : isThisYear(r.at) ? time.slice(0, -3) : day(r.at)), h('span', verdict(r)),
    h('span.event', event(r), r.leaks && badge('leak'), r.scrubbed && badge('tag', 'scrubbed'), r.quiet && badge('tag', 'quiet'),
      r.credentials && badge('tag', clip(`swap ${r.credentials.join(', ')}`, 30))),
    h('span.rule.dim.guest', clip(r.rule ?? '', 80)), h('span.space.dim.guest', clip(r.workspace, 80)),
    h('span.num.dim', r.kind === 'intent' ? 'open' : r.status || ''));
}

// offer returns an element that shows, once verbot has made it, the rule that would allow a record under today's policy.
function offer(r, allow) {
  const element = h('div', { 'aria-live': 'polite' });
  const show = ({ rule, reason }) => fill(element, rule
    ? h('div.offer', h('h2', 'The narrowest rule that allows it'), h('code', rule),
      h('button.primary', { id: 'offer', 'data-key': 'offer', onclick: () => allow(r) }, 'Preview this rule'))
    : h('p.note', `No rule is offered, since ${reason}`));
  call('offer', { key: r.key }).then(show, (error) => show({ reason: error.message }));
  return element;
}

export function detail(r, close, allow) {
  const code = (text) => text && h('code', text);
  const pairs = (values) => Object.entries(values ?? {}).map(([name, value]) => h('div', code(`${name}: ${value?.join(', ')}`)));
  return [
    h('header', verdict(r), h('span.dim', clock(r.at)), h('button.plain', { onclick: close, 'data-key': 'close' }, 'Close')),
    r.host && h('p.subject', h('code', r.method && h('b', r.method + ' '), place(r), r.path)),
    r.message && h('p.guest', r.message),
    r.observed && h('p.note', 'The rules would not have allowed this. It was forwarded, since the workspace only observes.'),
    r.kind === 'intent' && h('p.note', 'This was recorded before it was forwarded. It is under way, or how it ended is not recorded.'),
    (r.outcome === 'refused' || r.outcome === 'observed' || r.verdict === 'ask') && offer(r, allow),
    facts([
      ['Workspace', r.workspace], ['Rule', code(r.rule)],
      ['Actions', [...(r.actions ?? []).map(action), ...(r.unlisted ? [`and ${r.unlisted} more`] : [])]],
      ['Statements', r.statements?.map((s) => h('div', code(s)))],
      ['Question', r.question && [r.question, r.answer && `, ${r.answer}`]],
      ['Swapped in', r.credentials?.join(', ')], ['Scrubbed', r.scrubbed?.join(', ')],
      ['Leaks', r.leaks?.map((leak) => h('div', code(leak.preview), ` in the ${leak.where}`))],
      ['Placeholder', r.alert && [code(r.alert.preview), ` of ${r.alert.credential}, in the ${r.alert.where}`]],
      ['Issued for', code(r.alert?.issued_for)],
      ['Tool', code(r.hit?.tool)], ['Found', r.hit?.reason], ['Score', r.hit?.score?.toFixed(2)], ['Passage', code(r.hit?.passage)],
      ['Query', pairs(r.query)], ['Headers', pairs(r.headers)], ['Status', r.status],
      ['Traffic', r.outcome && `${bytes(r.bytes_out)} out, ${bytes(r.bytes_in)} in, ${r.ms ?? 0} ms`],
      ['Policy', code(r.policy)],
    ]),
  ];
}
