import { button } from './widgets.js';

const KEY = 'redis-messaging-theme';

/** The page follows the system's theme until this is pressed. */
export function themeButton(): HTMLElement {
  const { dataset } = document.documentElement;
  dataset.theme = localStorage.getItem(KEY) ?? '';
  return button('Switch theme', () => {
    const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    dataset.theme = (dataset.theme || system) === 'dark' ? 'light' : 'dark';
    localStorage.setItem(KEY, dataset.theme);
  });
}
