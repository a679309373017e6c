const KEY = 'redis-messaging-theme';
const { dataset } = document.documentElement;

/** The page follows the system's theme until the user switches. */
export function restoreTheme(): void {
  dataset.theme = storage()?.getItem(KEY) ?? '';
}

export function switchTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  dataset.theme = (dataset.theme || system) === 'dark' ? 'light' : 'dark';
  storage()?.setItem(KEY, dataset.theme);
}

/** A browser that blocks site data throws at the mere mention of it. */
function storage(): Storage | undefined {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}
