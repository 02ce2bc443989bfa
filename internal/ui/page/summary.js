// The chart and the hosts table. Both cover the rows that they are given, and say so.

import { $, clock, count, day, fill, h, number, refill } from './dom.js';

const maxBars = 120;
const maxHosts = 100;
const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
const series = ['allowed', 'observed', 'refused'];

const isAlert = (row) => Boolean(row.alert || row.hit || row.leaks);

function span(seconds) {
  const [unit, size] = [['day', 86400], ['hour', 3600], ['minute', 60], ['second', 1]].find(([, n]) => seconds >= n);
  return count(seconds / size, unit);
}

export function drawChart(rows, jump) {
  const total = (name) => rows.filter(name === 'alerts' ? isAlert : (r) => r.outcome === name).length;
  fill($('totals'), [...series, 'alerts'].map((name) => [name, total(name)]).filter(([name, n]) => n || name !== 'observed')
    .map(([name, n]) => h('span.total', h(`i.dot.${name}`), h('b', number(n)), name === 'alerts' && n === 1 ? 'alert' : name)));
  $('summary').hidden = rows.length === 0;
  if (rows.length === 0) return;
  const [first, last] = [rows.at(-1).at, rows[0].at];
  const needed = (last - first) / 1000 / (maxBars - 2);
  const step = 1000 * (steps.find((s) => s >= needed) ?? Math.ceil(needed / 86400) * 86400);
  const end = Math.floor(last / step);
  const length = Math.max(60, end - Math.floor(first / step) + 1);
  const bars = Array.from({ length }, (_, i) => ({ at: (end - length + 1 + i) * step, allowed: 0, observed: 0, refused: 0, alerts: 0 }));
  for (const row of rows) {
    const bar = bars[length - 1 - end + Math.floor(row.at / step)];
    if (row.outcome) bar[row.outcome]++;
    bar.alerts += isAlert(row);
    bar.latest ??= row;
  }
  const peak = Math.max(1, ...bars.map((b) => b.allowed + b.observed + b.refused));
  fill($('range'), `${clock(first)} to ${clock(last)} · a bar is ${span(step / 1000)} · peak ${number(peak)}`);
  fill($('chart'), h('div.bars', { role: 'img', 'aria-label': `Requests over time, at most ${peak} in a bar` }, bars.map((b) =>
    h('div', { title: `${clock(b.at)}: ${[...series, 'alerts'].map((s) => `${b[s]} ${s}`).join(', ')}`, onclick: () => b.latest && jump(b.latest) },
      series.filter((s) => b[s]).map((s) => {
        const part = h(`i.${s}`);
        part.style.height = `${(86 * b[s]) / peak}%`;
        return part;
      }), b.alerts > 0 && h('i.dot.alerts')))),
  h('div.axis', [0, 1, 2, 3, 4].map((i) => h('span', (step >= 86400000 ? day : clock)(bars[0].at + (i * length * step) / 4)))));
}

export function drawHosts(rows, chosen, choose) {
  const hosts = new Map();
  for (const { host, outcome } of rows) {
    if (!host || !outcome) continue;
    if (!hosts.has(host)) hosts.set(host, { host, passed: 0, refused: 0 });
    hosts.get(host)[outcome === 'refused' ? 'refused' : 'passed']++;
  }
  if (hosts.size === 0) return fill($('hosts'), h('p.dim', 'None yet.'));
  const busiest = [...hosts.values()].sort((a, b) => b.passed + b.refused - a.passed - a.refused || a.host.localeCompare(b.host));
  const cell = (n, style) => h(`td.num.${n ? style : 'dim'}`, n ? number(n) : '–');
  refill($('hosts'), h('table',
    h('thead', h('tr', h('th', 'Name'), h('th.num', 'Passed'), h('th.num', 'Refused'))),
    h('tbody', busiest.slice(0, maxHosts).map(({ host, passed, refused }) => h('tr',
      h('td', h('button.pick', { 'data-key': host, title: host, 'aria-pressed': host === chosen, onclick: () => choose(host === chosen ? '' : host) }, h('span.name.guest', host))),
      cell(passed, ''), cell(refused, 'bad'))))),
  h('p.dim', hosts.size > maxHosts && `The busiest ${maxHosts} of ${number(hosts.size)}. `, `From ${clock(rows.at(-1).at)} to ${clock(rows[0].at)}.`));
}
