// Two patterns, each written out to a fixed length, because V8 then skips through the text several times faster.
const MANY_DIGITS = new RegExp('\\d'.repeat(16));
const LARGE_EXPONENT = /\d[eE][\d+-]\d\d/;
const TOKEN = /\\.|"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** `JSON.parse`, except that a number which JavaScript can't hold arrives as its text. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!MANY_DIGITS.test(text) && !LARGE_EXPONENT.test(text)) return value;

  let inString = false;
  const exact = text.replace(TOKEN, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || fits(token) ? token : `"${token}"`;
  });
  return exact.length === text.length ? value : JSON.parse(exact);
}

/** An exponent marks a float, which may round as it does everywhere, but not to zero or infinity. */
function fits(token: string): boolean {
  const size = Math.abs(Number(token));
  if (size === 0) return /^-?[0.]+(?:e|$)/i.test(token);
  return /e/i.test(token) ? size < Infinity : size <= Number.MAX_SAFE_INTEGER;
}
