import { useLayoutEffect, useState } from 'preact/hooks';
import { encode, type Query } from './api.js';

/** Where the user is. It lives in the address's fragment, so every view has a link. */
export function route(): Query {
  const pairs = [...new URLSearchParams(location.hash.slice(1))];
  return Object.fromEntries(pairs.filter(([, value]) => value !== ''));
}

export function linkTo(place: Query): string {
  return `#${encode(place)}`;
}

export function goTo(place: Query): void {
  location.hash = linkTo(place);
}

/** Moves without a step in the history, so that Back doesn't undo typing letter by letter. */
export function replaceWith(place: Query): void {
  location.replace(linkTo(place));
}

export function useRoute(): Query {
  const [place, setPlace] = useState(route);
  useLayoutEffect(() => {
    const follow = (): void => setPlace(route());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return place;
}
