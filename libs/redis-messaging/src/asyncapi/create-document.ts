import { type INestApplicationContext, Logger } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { mustBe } from '../options/checks.js';
import { DocumentBuilder } from './document-builder.js';
import type { AsyncApiDocument } from './document.js';
import { type AsyncApiOptions, checkDocumentOptions, WHERE } from './options.js';
import { usagesIn } from './usages.js';

/**
 * Describes an app's handlers, and the contracts in `sends`, as AsyncAPI 3.0. It needs no Redis, so
 * it works before `app.init()`.
 *
 * @param app A Nest app, a compiled testing module, or an injected `ModuleRef`.
 */
export function createAsyncApiDocument(
  app: Pick<INestApplicationContext, 'get'>,
  options: AsyncApiOptions,
): AsyncApiDocument {
  if (typeof app?.get !== 'function')
    throw mustBe('a Nest app, as in await NestFactory.create(AppModule)', app, `${WHERE}: the app`);
  const settings = checkDocumentOptions(options);
  const modules = [...app.get(ModulesContainer, { strict: false }).values()];
  const logger = new Logger('RedisMessaging');
  const builder = new DocumentBuilder((warning) => logger.warn(warning));
  return builder.build(settings.info, usagesIn(modules, settings));
}
