import type { Declaration } from '../declarations.js';
import type { Provided } from './scope.js';
import { SharedBindings } from './shared.js';

/** A handler's method, and where Nest keeps its class. */
export interface Site {
  readonly kind: Declaration['kind'];
  readonly label: string;
  /** Unset for a function that `consume` was given. */
  readonly host?: Provided;
  readonly shared: SharedBindings;
  /** An object of the class, to read metadata from. Where the class is scoped, it can't be called. */
  readonly metadataTarget: object;
  readonly method: string | symbol;
}
