import type { HandlerKind } from '../consumer/handler-definition.js';
import { invalidOption } from '../options/checks.js';

/** What a decorator recorded about a method. It is checked at boot, where errors can name it. */
export interface Declaration {
  readonly kind: HandlerKind | 'repeat' | 'broadcast';
  readonly source: unknown;
  readonly options?: unknown;
}

type Declarations = Map<string | symbol, Declaration[]>;

// Kept on the class and not on the method's function, which another decorator may replace.
const DECLARATIONS = 'nestjs-redis-messaging:declarations';

const declaringClasses = new Set<string>();

/** Whether a class of this name has decorated a method, be it a provider or not. */
export function declaresHandlers(className: string): boolean {
  return declaringClasses.has(className);
}

export function declare(declaration: Declaration): MethodDecorator {
  return (prototype, method) => {
    if (typeof prototype === 'function') {
      throw invalidOption(
        `${prototype.name}.${String(method)} is static, and a handler is called on a provider's instance. Remove "static".`,
      );
    }
    declaringClasses.add(prototype.constructor.name);
    const own: Declarations = Reflect.getOwnMetadata(DECLARATIONS, prototype) ?? new Map();
    own.set(method, [declaration, ...(own.get(method) ?? [])]);
    Reflect.defineMetadata(DECLARATIONS, own, prototype);
  };
}

/** A subclass inherits a method's declarations, unless it decorates that method itself. */
export function declarationsOf(instance: object): Declarations {
  const parent = Object.getPrototypeOf(instance) as object | null;
  if (!parent) return new Map();
  const own: Declarations | undefined = Reflect.getOwnMetadata(DECLARATIONS, parent);
  return new Map([...declarationsOf(parent), ...(own ?? [])]);
}
