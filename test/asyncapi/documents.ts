import 'reflect-metadata';
import { Parser } from '@asyncapi/parser';
import { expect } from '@jest/globals';
import { Ajv } from 'ajv';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { createAsyncApiDocument } from 'nestjs-redis-messaging/asyncapi';
import { compile } from '../support/app.js';
import { recorder } from '../support/handlers.js';
import { captureLogs } from '../support/logs.js';

export const INFO = { title: 'Shop', version: '1.0.0' };

/** No app with this connection is booted, so nothing connects to it. */
export const UNUSED = 'redis://127.0.0.1:1';

const parser = new Parser();

/** A module that is compiled and not booted, with a handler for each decorator. */
export function appWith(decorators, options = {}, imports = []) {
  return compile({
    imports: [RedisMessagingModule.forRoot({ connection: UNUSED, ...options }), ...imports],
    providers: decorators.map((decorator) => recorder(decorator)),
  });
}

/** The document of such a module, and the warnings that making it logged. */
export async function documentOf(decorators, { sends, imports, ...options } = {}) {
  const app = await appWith(decorators, options, imports);
  const lines = [];
  const document = captureLogs(lines, () => createAsyncApiDocument(app, { ...INFO, sends }));
  const warnings = lines.filter(({ level }) => level === 'warn').map(({ text }) => text);
  return { document, warnings };
}

export async function expectValid(document) {
  const diagnostics = await parser.validate(JSON.stringify(document));
  const problems = diagnostics.filter(({ severity }) => severity <= 1);
  expect(problems.map(({ message, path }) => `${path.join('/')}: ${message}`)).toEqual([]);
}

/** Follows a reference within the document. */
export function resolve(document, { $ref }) {
  return $ref
    .split('/')
    .slice(1)
    .reduce((part, key) => part[key], document);
}

/** Checks values against a message's payload, with `#` meaning the whole document. */
export function checkerOf(document, { $ref }) {
  const ajv = new Ajv({
    strict: false,
    validateFormats: false,
    validateSchema: false,
    meta: false,
  });
  return ajv.addSchema(document, 'document').compile({ $ref: `document${$ref}/payload` });
}
