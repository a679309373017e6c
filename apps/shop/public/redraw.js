// Changing the page under someone's hands. An element with the same id counts as the same element.
import { byId } from './page.js';

/** How long a button that has taken another's place ignores the pointer. */
const SETTLING_MS = 1500;

const settlesAt = new Map();

/** Runs `change`, so that the focus survives it and no click lands on a button that just slid in. */
export function redraw(change) {
  const focused = document.activeElement;
  const hasRing = focused.matches(':focus-visible');
  const fallbacks = idsAround(focused);
  const before = buttonPlaces();

  change();

  for (const [id, time] of settlesAt) if (time < performance.now()) settlesAt.delete(id);
  for (const { id, box } of buttonPlaces()) {
    if (before.some((other) => other.id !== id && overlap(other.box, box))) {
      settlesAt.set(id, performance.now() + SETTLING_MS);
    }
    byId(id).classList.toggle('settling', settlesAt.has(id));
  }

  if (document.activeElement === focused && focused.checkVisibility()) return;
  // The same button if it is still there, or else its card, or else its column.
  const nearest = fallbacks.map(byId).find((node) => node?.checkVisibility());
  if (nearest && nearest.tabIndex < 0) nearest.tabIndex = -1;
  nearest?.focus({ preventScroll: !hasRing });
}

function idsAround(node) {
  const named = node?.closest('[id]');
  return named ? [named.id, ...idsAround(named.parentElement)] : [];
}

function buttonPlaces() {
  const buttons = [...document.querySelectorAll('.card button')];
  return buttons.map((button) => ({ id: button.id, box: button.getBoundingClientRect() }));
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}
