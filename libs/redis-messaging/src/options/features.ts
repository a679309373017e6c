import { isDeepStrictEqual } from 'node:util';
import { invalidOption } from './checks.js';
import { differenceOf } from './handler-options.js';
import { CheckedOverride, Feature, Settings } from './module-options.js';
import { RetentionRules } from './retention-options.js';

/** The module's `retention` and `overrides`, with those that features have added. */
export class Features {
  /** Those of features. The root's are laid over them. */
  overrides: readonly CheckedOverride[] = [];
  retention: RetentionRules;
  private added: RetentionRules = new Map();

  constructor(private readonly root: Settings) {
    this.retention = root.trims ? root.retention : new Map();
  }

  /** The order of modules must decide nothing, so two features that disagree are refused. */
  add({ retention, overrides }: Feature): void {
    for (const [stream, policy] of retention) {
      const other = this.added.get(stream);
      if (other && !this.root.retention.has(stream) && !isDeepStrictEqual(other, policy))
        throw disagreement(stream, 'retention');
    }
    for (const override of overrides) {
      const duplicates = this.overrides.filter(
        ({ stream, group }) => stream === override.stream && group === override.group,
      );
      const option = duplicates.map((duplicate) => differenceOf(duplicate, override)).find(Boolean);
      if (option) throw disagreement(override.stream, `"${option}"`);
    }
    this.added = new Map([...this.added, ...retention]);
    this.overrides = [...this.overrides, ...overrides];
    if (this.root.trims) this.retention = new Map([...this.added, ...this.root.retention]);
  }
}

function disagreement(stream: string, what: string): Error {
  return invalidOption(
    `Two calls of RedisMessagingModule.forFeature give "${stream}" a different ${what}. Set it in one place.`,
  );
}
