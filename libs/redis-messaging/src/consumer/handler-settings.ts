import type { Source } from '../contracts/source.js';
import { invalidOption } from '../options/checks.js';
import { HANDLER_DEFAULTS, type HandlerSettings } from '../options/handler-options.js';
import type { CheckedOverride } from '../options/module-options.js';
import { type Recurrence, tickAfter } from '../options/recurrence.js';
import { Runtime } from '../runtime.js';
import { queueRulesOf } from '../store/queue-rules.js';
import { ENVELOPE_FIELDS } from '../wire/entry.js';
import type { DeclaredHandler, HandlerKind } from './handler-definition.js';

const UNKEYED = {
  ordered: false,
  priorities: undefined,
  fair: undefined,
  perKey: undefined,
  startFrom: '0-0',
} as const;

/**
 * The module's `defaults` are meant for plain stream handlers. For other kinds, these override
 * them.
 */
const KIND_DEFAULTS: Record<HandlerKind, Partial<HandlerSettings>> = {
  stream: {},
  batch: { perKey: undefined },
  queue: UNKEYED,
  'dead-letter': UNKEYED,
};

/** Merges the module's defaults, the handler's own options and the overrides, in that order. */
export function settingsOf(
  declared: DeclaredHandler,
  {
    settings: { defaults, overrides, forced, encryption },
    features,
  }: Pick<Runtime, 'settings' | 'features'>,
): HandlerSettings {
  const { kind, label, options } = declared;
  // An override that names the group is the more exact one, so it goes last.
  const matching = [features.overrides, overrides].flatMap((all) =>
    all
      .filter((override) => covers(override, declared))
      .sort((a, b) => Number('group' in a) - Number('group' in b)),
  );
  const settings = { ...HANDLER_DEFAULTS, ...defaults, ...KIND_DEFAULTS[kind], ...options };
  Object.assign(settings, ...matching, forced, kind === 'batch' ? {} : { size: 1 });

  // Queued messages get their permits as they leave the queue. A permit soon lapses, so a batch
  // must not wait to fill up.
  if (settings.rateLimit && queueRulesOf(settings)) settings.wait = 0;

  const contradiction =
    contradictionIn(settings, kind) ?? (encryption && encryptedOrderIn(settings, declared.source));
  if (contradiction) throw invalidOption(`${label}: ${contradiction}`);
  const { recurrence } = declared;
  return recurrence
    ? { ...settings, backoff: untilNextTick(settings.backoff, recurrence) }
    : settings;
}

/**
 * Caps the backoff at the time until the next tick, since a tick that waits for its retry blocks
 * the next tick.
 */
function untilNextTick(
  backoff: HandlerSettings['backoff'],
  recurrence: Recurrence,
): HandlerSettings['backoff'] {
  return (attempt, error) => {
    const now = Date.now();
    return Math.min(backoff(attempt, error), tickAfter(recurrence, now) - now);
  };
}

function contradictionIn(
  { ordered, priorities, fair, perKey }: HandlerSettings,
  kind: HandlerKind,
): string | undefined {
  if (ordered && (kind === 'queue' || kind === 'dead-letter')) {
    return `"ordered" runs one message of a key at a time, from a stream, which a ${kind} handler can't do. Leave it out, or use @StreamHandler.`;
  }
  if (kind === 'batch' && perKey) {
    return `"perKey" counts the runs of one key, and a batch has many keys. Leave it out, or use @StreamHandler.`;
  }
  if (kind === 'queue' && (priorities || fair || perKey)) {
    return `the jobs of a list have neither priorities nor keys, so "priorities", "fair" and "perKey" can't apply. Leave them out, or use @StreamHandler.`;
  }
  if (perKey && fair === false)
    return `"perKey" makes keys take turns, so "fair" can't be false. Leave "fair" out.`;
  return undefined;
}

function encryptedOrderIn({ ordered }: HandlerSettings, { contract }: Source): string | undefined {
  const { format, encrypt = true, typeField } = contract;
  if (!ordered || !encrypt || format !== 'fields') return undefined;
  if (ordered.by === typeField || ENVELOPE_FIELDS.includes(ordered.by)) return undefined;
  return `Redis can't order messages by "${ordered.by}" if that field is encrypted. Give the contract "encrypt: false", or give it a "key" and use "ordered: true".`;
}

export function covers(
  override: CheckedOverride,
  { source, group }: Omit<DeclaredHandler, 'options'>,
): boolean {
  return override.stream === source.keys.name && (override.group ?? group) === group;
}
