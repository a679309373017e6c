/** Gives out the keys of one map in the document. They need no escaping in a `$ref`. */
export class Ids {
  private readonly taken = new Set<string>();

  /** An id that looks like `name`, and that no earlier call has given. */
  take(name: string): string {
    const clean =
      name
        .split(/[^\w-]+/)
        .filter(Boolean)
        .join('_') || 'unnamed';
    // Tools read a key that starts with "x-" as an extension, and "__proto__" is no plain key.
    const stem = clean.replace(/^x-/, 'x_').replace(/^__proto__$/, 'proto');
    let id = stem;
    for (let count = 2; this.taken.has(id); count++) id = `${stem}_${count}`;
    this.taken.add(id);
    return id;
  }
}
