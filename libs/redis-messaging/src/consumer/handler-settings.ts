import { invalidOption } from '../options/checks.js';
import { HANDLER_DEFAULTS, type HandlerSettings } from '../options/handler-options.js';
import type { CheckedOverride, Settings } from '../options/module-options.js';
import type { DeclaredHandler, HandlerKind } from './handler-definition.js';

/** The module's `defaults` speak of plain stream handlers. Other kinds start from these instead. */
const KIND_DEFAULTS: Record<HandlerKind, Partial<HandlerSettings>> = {
  stream: {},
  batch: { ordered: false },
  queue: { ordered: false, startFrom: '0-0' },
  'dead-letter': { ordered: false, startFrom: '0-0' },
};

/** Lays the module's defaults, the handler's own options and the overrides over one another. */
export function settingsOf(
  declared: DeclaredHandler,
  { defaults, overrides, forced }: Settings,
): HandlerSettings {
  const { kind, label, options } = declared;
  // An override that names the group is the more exact one, so it goes last.
  const matching = overrides.filter((override) => covers(override, declared));
  matching.sort((a, b) => Number('group' in a) - Number('group' in b));
  const settings = { ...HANDLER_DEFAULTS, ...defaults, ...KIND_DEFAULTS[kind], ...options };
  Object.assign(settings, ...matching, forced, kind === 'batch' ? {} : { size: 1 });

  if (settings.ordered && kind !== 'stream') {
    throw invalidOption(
      `${label}: "ordered" runs one message of a key at a time, from a stream, which a ${kind} handler can't do. Leave it out, or use @StreamHandler.`,
    );
  }
  return settings;
}

export function covers(
  override: CheckedOverride,
  { source, group }: Omit<DeclaredHandler, 'options'>,
): boolean {
  return override.stream === source.keys.name && (override.group ?? group) === group;
}
