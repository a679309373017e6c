// What the page's scripts share.

export const userId =
  new URLSearchParams(location.search).get('user')?.trim().toLowerCase() || 'ada';

export const byId = (id) => document.getElementById(id);

export const dollars = (cents) =>
  (cents / 100).toLocaleString('en-US', { style: 'currency', currency: 'USD' });

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Strings become text nodes, so nothing that a user typed is ever read as HTML. */
export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** Writing the same text again would clear a selection that is about to be copied. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export async function request(method, path, { query, body, headers } = {}) {
  const noAnswer = () => Promise.reject(new Error('The shop did not answer.'));
  const response = await fetch(`${path}?${new URLSearchParams({ ...query, user: userId })}`, {
    method,
    headers: body && { 'content-type': 'application/json', ...headers },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(8000),
  }).catch(noAnswer);
  const answer = response.status === 204 ? undefined : await response.json().catch(noAnswer);
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

let toastTimer;

export function toast(text) {
  byId('toast').textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId('toast').replaceChildren(), 8000);
}

/** Runs `action` once at a time. The second half of a double click counts for nothing. */
export function onClick(button, action) {
  button.addEventListener('click', async ({ detail }) => {
    if (detail > 1 || button.ariaDisabled === 'true') return;
    button.ariaDisabled = 'true';
    await action().catch((error) => toast(error.message));
    button.ariaDisabled = 'false';
  });
  return button;
}

/** Leaves unchanged items alone, so that they keep their focus and a click on them lands. */
export function showList(list, items, build) {
  const wanted = new Map(items.map((item) => [JSON.stringify(item), item]));
  const shown = new Map([...list.children].map((node) => [node.shows, node]));
  for (const [shows, node] of shown) if (!wanted.has(shows)) node.remove();
  [...wanted].forEach(([shows, item], index) => {
    const node = shown.get(shows) ?? Object.assign(build(item), { shows });
    if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
  });
}
