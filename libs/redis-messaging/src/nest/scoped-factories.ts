import { invalidOption } from '../options/checks.js';
import { declaresHandlers } from './declarations.js';
import { isShared, type Provided } from './enhancers/scope.js';

/** `new Billing`, or `new billing_1.Billing` as CommonJS has it. */
const CONSTRUCTION = /\bnew\s+(?:[\w$]+\.)*([\w$]+)/g;

/**
 * Throws where a scoped factory makes a class whose handlers were not found. Calling the factory
 * with no request could do anything, such as open a tenant's database, so its source is read.
 *
 * @param found An object of each class whose handlers were found.
 */
export function refuseHiddenHandlers(
  provided: readonly Provided[],
  found: readonly object[],
): void {
  const known = new Set(found.flatMap(classNamesOf));
  for (const { module, wrapper } of provided) {
    if (!wrapper.isFactory || wrapper.isAlias || isShared(wrapper)) continue;
    for (const [, name = ''] of String(wrapper.metatype).matchAll(CONSTRUCTION)) {
      if (known.has(name) || !declaresHandlers(name)) continue;
      const token = String(wrapper.name);
      throw invalidOption(
        `${name} has handlers, but the factory of "${token}" in ${module.name} is request-scoped or transient, so it has no instance at boot to find them on. Give the factory "provide: ${name}", and keep "${token}" with "useExisting: ${name}".`,
      );
    }
  }
}

function classNamesOf(instance: object): string[] {
  const parent = Object.getPrototypeOf(instance) as object | null;
  return parent ? [parent.constructor?.name, ...classNamesOf(parent)] : [];
}
