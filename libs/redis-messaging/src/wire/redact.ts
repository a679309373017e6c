const USER_AND_PASSWORD = /:\/\/[^\s/]+@/g;
/** A password with a bare slash makes a URL invalid, and errors quote those. Digits are a port. */
const PASSWORD_WITH_SLASH = /:\/\/[^\s/:@[]*:(?!\d+(?:[/?#"',)]|\s|$))\S{1,256}@/g;
const SECRET_PARAMETER =
  /([?&;][\w.-]{0,40}(?:password|passwd|pwd|secret|token|signature|sig|credential|key|auth)=)[^\s&;#"']+/gi;

/** Hides the credentials of any URL in the text. */
export function redact(text: string): string {
  return text
    .replace(USER_AND_PASSWORD, '://***@')
    .replace(PASSWORD_WITH_SLASH, '://***@')
    .replace(SECRET_PARAMETER, '$1***');
}

/** Enough text past a cut to recognise a URL that the cut goes through. */
const MARGIN = 8000;

/** At most `most` characters of the text, with no credentials and no half of a character. */
export function excerpt(text: string, most: number): string {
  const head = text.slice(0, most + MARGIN);
  // A URL that lost its "@" to the margin's end can't be recognised, so it goes whole.
  const whole = head.length < text.length ? head.replace(/:\/\/[^\s/]*$/, '://') : head;
  return redact(whole).slice(0, most).toWellFormed();
}
