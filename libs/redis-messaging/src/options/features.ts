import { isDeepStrictEqual } from 'node:util';
import { invalidOption } from './checks.js';
import { CheckedOverride, Feature, Settings } from './module-options.js';
import { RetentionRules } from './retention-options.js';

/** The module's `retention` and `overrides`, with those that features have added. */
export class Features {
  /** Those of features. The root's are laid over them. */
  overrides: readonly CheckedOverride[] = [];
  retention: RetentionRules;
  onChange: (() => void) | undefined;
  private added: RetentionRules = new Map();

  constructor(private readonly root: Settings) {
    this.retention = root.trims ? root.retention : new Map();
  }

  /** The order of modules must not decide what is kept, so two features that disagree are refused. */
  add({ retention, overrides }: Feature): void {
    for (const [stream, policy] of retention) {
      const other = this.added.get(stream);
      if (!other || this.root.retention.has(stream) || isDeepStrictEqual(other, policy)) continue;
      throw invalidOption(
        `Two calls of RedisMessagingModule.forFeature give "${stream}" a different retention. Settle it with "retention" in forRoot.`,
      );
    }
    this.added = new Map([...this.added, ...retention]);
    this.overrides = [...this.overrides, ...overrides];
    if (this.root.trims) this.retention = new Map([...this.added, ...this.root.retention]);
    this.onChange?.();
  }
}
