// The Security Timeline. It holds a window of the traces, and draws only the rows that are in sight.

import { call } from './api.js';
import { $, clip, clock, count, fill, h, refill, toast } from './dom.js';
import { detail, line } from './record.js';
import { drawChart, drawHosts } from './summary.js';

const rowHeight = 28; // as in style.css
const maxRows = 10000;
const tags = { '': 'All', allowed: 'Allowed', refused: 'Refused', question: 'Questions', swap: 'Swaps', tripwire: 'Tripwire', leak: 'Leaks', injection: 'Injection', policy: 'Policy' };

export const filter = { workspace: '', host: '', tag: '', text: '', quiet: false };

// A view is replaced whole when the filter changes, so an answer that comes late changes nothing.
const newView = () => ({ rows: [], older: '', newer: '', hidden: 0, unreadable: 0, loaded: false, live: true });
let view = newView();
let selected = null;
let allow;

export function start(workspace, onAllow) {
  allow = onAllow;
  let typing;
  $('search').oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => narrow({ text: $('search').value.trim() }), 200);
  };
  $('search').onkeydown = (event) => {
    if (event.key === 'Enter') step(1);
  };
  $('quiet').onchange = () => narrow({ quiet: $('quiet').checked });
  $('reach').onchange = draw;
  $('older').onclick = loadOlder;
  $('latest').onclick = () => narrow({});
  $('scroller').onscroll = drawRows;
  $('scroller').onkeydown = (event) => {
    const screen = Math.floor($('scroller').clientHeight / rowHeight);
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: screen, PageUp: -screen, Home: -maxRows, End: maxRows }[event.key];
    if (by) {
      event.preventDefault();
      step(by);
    }
  };
  // A live list is drawn anew under the pointer, so a row is chosen when it is pressed.
  $('rows').onmousedown = (event) => select(view.rows.find((r) => `row-${r.key}` === event.target.closest('.row')?.id) ?? selected);
  new ResizeObserver(drawRows).observe($('scroller'));
  narrow({ workspace });
}

export function narrow(change) {
  Object.assign(filter, change);
  refill($('tags'), Object.entries(tags).map(([tag, label]) => h('button', { 'data-key': label, 'aria-pressed': tag === filter.tag, onclick: () => narrow({ tag }) }, label)));
  fill($('narrowed'), filter.host && h('button.small', { onclick: () => narrow({ host: '' }), title: 'Show every host' }, clip(filter.host, 40), ' ×'));
  view = newView();
  $('scroller').scrollTop = 0;
  select(null);
  loadOlder();
}

async function loadOlder() {
  const v = view;
  if (v.loading) return;
  v.loading = true;
  try {
    const page = await call('older', { filter, cursor: v.older });
    if (v !== view) return;
    Object.assign(v, { older: page.older ?? '', newer: page.newer ?? v.newer, reached: page.reached ?? v.reached, loaded: true });
    take(page, false);
  } catch (error) {
    if (error.status) toast(error.message, true); // the header tells of a server that is gone
  } finally {
    v.loading = false;
  }
}

// follow asks for what has been written since the last time.
export async function follow() {
  const v = view;
  if (!v.loaded) return loadOlder();
  if (!v.live) return;
  const page = await call('newer', { filter, cursor: v.newer });
  if (v !== view || !v.live) return;
  if (page.lost) return narrow({});
  v.newer = page.newer;
  if (page.rows || page.gone || page.hidden || page.unreadable) take(page, true);
}

function take(page, isNew) {
  const top = Math.floor($('scroller').scrollTop / rowHeight);
  const anchor = $('scroller').scrollTop > 0 && view.rows[top]?.key;
  const rows = new Map(view.rows.map((r) => [r.key, r]));
  for (const row of page.rows ?? []) {
    if (row.kind !== 'intent' || !rows.has(row.key)) rows.set(row.key, { ...row, at: Date.parse(row.time) });
  }
  for (const key of page.gone ?? []) rows.delete(key);
  const all = [...rows.values()].sort((a, b) => b.at - a.at || b.time.localeCompare(a.time));
  view.hidden += page.hidden;
  view.unreadable += page.unreadable;
  view.rows = isNew ? all.slice(0, maxRows) : all.slice(-maxRows);
  if (all.length > maxRows && isNew) view.dropped = true;
  if (all.length > maxRows && !isNew) view.live = false;
  if (selected && (rows.get(selected.key) ?? selected) !== selected) select(rows.get(selected.key));
  const offset = $('scroller').scrollTop % rowHeight;
  draw();
  // Whoever has scrolled down keeps their place.
  if (anchor) $('scroller').scrollTop = Math.max(0, view.rows.findIndex((r) => r.key === anchor)) * rowHeight + offset;
}

export function draw() {
  const { rows, older, reached, hidden, unreadable, live, dropped } = view;
  const from = rows[0]?.at - 1000 * Number($('reach').value);
  const covered = rows.filter((r) => r.at >= from);
  drawChart(covered, reveal);
  drawHosts(covered, filter.host, (host) => narrow({ host }));
  fill($('hidden'), hidden > 0 && `(${hidden} hidden)`);
  fill($('extent'), count(rows.length, 'record'),
    dropped ? ', the latest; older ones have made room' : older ? reached && `, searched back to ${clock(reached)}` : live && rows.length > 0 && ', and none older',
    !live && ' · newer ones are not shown', unreadable > 0 && ` · ${count(unreadable, 'line')} could not be read`);
  $('older').hidden = !older || dropped;
  $('latest').hidden = live && !dropped;
  fill($('latest'), live ? 'Start again, to page back' : 'Back to the latest');
  $('scroller').hidden = rows.length === 0;
  $('nothing').hidden = rows.length > 0 || !view.loaded;
  const clear = () => {
    $('search').value = '';
    narrow({ host: '', tag: '', text: '' });
  };
  fill($('nothing'), filter.host || filter.tag || filter.text
    ? [h('h1', older ? 'Nothing recent matches' : 'Nothing matches'), h('p', 'New records that match appear here.'), h('button', { onclick: clear }, 'Clear the filter')]
    : [h('h1', 'No traffic yet'), h('p', 'Start an agent in a project folder, and each request appears here as it is judged.'), h('code', 'verbot run -- claude')]);
  drawRows();
}

function drawRows() {
  const { scrollTop, clientHeight } = $('scroller');
  const first = Math.max(0, Math.floor(scrollTop / rowHeight) - 10);
  $('rows').style.height = `${view.rows.length * rowHeight}px`;
  $('rows').style.paddingTop = `${Math.min(first, view.rows.length) * rowHeight}px`;
  fill($('rows'), view.rows.slice(first, first + Math.ceil(clientHeight / rowHeight) + 20).map((r, i) => line(r, {
    id: `row-${r.key}`, role: 'option', 'aria-selected': r.key === selected?.key, 'aria-posinset': first + i + 1, 'aria-setsize': view.rows.length,
  })));
}

export function select(row) {
  selected = row;
  $('detail').hidden = !row;
  $('scroller').setAttribute('aria-activedescendant', row ? `row-${row.key}` : '');
  refill($('detail'), row && detail(row, () => { select(null); $('scroller').focus(); }, allow));
  drawRows();
}

function reveal(row) {
  const top = view.rows.indexOf(row) * rowHeight;
  const scroller = $('scroller');
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + rowHeight - scroller.clientHeight));
  scroller.focus();
  select(row);
}

export function step(by) {
  if ($('timeline').hidden || view.rows.length === 0) return;
  const to = view.rows.findIndex((r) => r.key === selected?.key) + by;
  reveal(view.rows[Math.max(0, Math.min(view.rows.length - 1, to))]);
  if (to >= view.rows.length && view.older && !view.dropped) loadOlder();
}
