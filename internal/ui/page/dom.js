// Building the page. Every string goes in as a text node, and none as markup.

export const $ = (id) => document.getElementById(id);

// Characters that have no shape, pass for a space, or reorder their neighbours; and marks piled over other lines.
const unseen = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|(?<=\p{M}{3})\p{M})/u;

const escape = (c) => ({ '\n': '\\n', '\r': '\\r', '\t': '\\t' })[c] ?? `\\u{${c.codePointAt(0).toString(16)}}`;

export const plain = (text) => String(text).split(unseen).map((part, i) => (i % 2 ? escape(part) : part)).join('');

export const clip = (text, most) => (text.length > most ? text.slice(0, most) + '…' : text);

function nodes(child) {
  if (child instanceof Node) return [child];
  if (!child && child !== 0 || child === '') return [];
  return clip(String(child), 8192).split(unseen).map((part, i) => (i % 2 ? h('span.escape', escape(part)) : part));
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) element.append(...nodes(child));
  return element;
}

// h('button.plain', {onclick}, 'text') makes an element. The attributes may be left out.
export function h(name, ...children) {
  const [tag, ...classes] = name.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (typeof value === 'function') element.addEventListener(key.slice(2), value);
      else if (value !== undefined && (value !== false || key.startsWith('aria-'))) element.setAttribute(key, plain(value));
    }
  }
  return fill(element, children);
}

// refill replaces what is in an element, and keeps the focus on the control that has the same data-key.
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const facts = (pairs) => h('dl', pairs.filter(([, value]) => value && value.length !== 0).map(([label, value]) => [h('dt', label), h('dd', value)]));

export const lines = (text) => text.split('\n').map((line) => h('div', line));

export const badge = (kind, text = kind) => h(`span.badge.${/^[a-z]+$/.test(kind) ? kind : ''}`, text);

export const action = (a) => h('div.action', badge(a.effect ?? 'unknown'), h('code', `${a.protocol} ${a.verb || '?'} ${a.resource}`));

let toastTimer;

export function toast(text, failed = false) {
  fill($('toast'), text).className = failed ? 'shown failed' : 'shown';
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($('toast').className = ''), failed ? 10000 : 5000);
}

export const number = (n) => n.toLocaleString('en');

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

const times = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });
const days = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric' });
const years = new Intl.DateTimeFormat('en', { dateStyle: 'medium' });

export const isToday = (time) => new Date(time).toDateString() === new Date().toDateString();

export const isThisYear = (time) => new Date(time).getFullYear() === new Date().getFullYear();

export const day = (time) => (isThisYear(time) ? days : years).format(new Date(time));

export const clock = (time) => (isToday(time) ? '' : day(time) + ' ') + times.format(new Date(time));

export function bytes(n) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}
