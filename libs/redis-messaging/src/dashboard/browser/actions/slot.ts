import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that any code may set, and that one component shows. */
export class Slot<Value> {
  private show: ((value: Value | undefined) => void) | undefined;

  set(value: Value | undefined): void {
    this.show?.(value);
  }

  /** A hook. */
  use(): Value | undefined {
    const [value, setValue] = useState<Value>();
    useLayoutEffect(() => void (this.show = setValue), []);
    return value;
  }
}
