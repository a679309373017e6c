import { useLayoutEffect } from 'preact/hooks';

/** An element's parent, and its place among that parent's children. */
type Place = readonly [parent: HTMLElement, index: number];

/** If the focused element goes, as a repaired row does, this moves the focus to what has taken its place. */
export function useFocusNearby(): void {
  useLayoutEffect(() => {
    let focused: HTMLElement | undefined;
    let places: Place[] = [];
    const note = ({ target }: FocusEvent): void => {
      if (!(target instanceof HTMLElement) || !target.closest('main')) return;
      [focused, places] = [target, placesOf(target)];
    };
    const observer = new MutationObserver(() => {
      if (focused?.isConnected !== false || document.activeElement !== document.body) return;
      const place = places.find(([parent]) => parent.isConnected);
      if (place) targetAt(place).focus({ preventScroll: true });
    });
    addEventListener('focusin', note);
    observer.observe(document.body, { childList: true, subtree: true });
    return () => {
      removeEventListener('focusin', note);
      observer.disconnect();
    };
  }, []);
}

/** Of the element and of each of its ancestors, the innermost first. */
function placesOf(element: HTMLElement): Place[] {
  const parent = element.parentElement;
  return parent ? [[parent, [...parent.children].indexOf(element)], ...placesOf(parent)] : [];
}

/** It is never a button, or a second press of Enter would repair something else. */
function targetAt([parent, index]: Place): HTMLElement {
  const successor = parent.children[index] ?? parent.lastElementChild;
  const row = successor?.querySelector<HTMLElement>('summary, td a');
  if (row) return row;
  parent.tabIndex = -1;
  return parent;
}
