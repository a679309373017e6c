import type { ServerResponse } from 'node:http';
import type { ConfirmationRequiredError } from '../admin/confirmation.js';
import { type ErrorCode, isOwnError } from '../errors.js';
import type { Refusal } from './protocol.js';

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  // Compression and nginx would otherwise hold a live tail back.
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
  // The page tells its own refusals from a guard's by this.
  'x-redis-messaging': 'dashboard',
} as const;

const STATUSES: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: 400,
  NOT_FOUND: 404,
  GROUP_IN_USE: 409,
  STEPS_TO_UNDO: 409,
  LETTER_LOCKED: 409,
  CONFIRMATION_REQUIRED: 409,
  REDIS_UNAVAILABLE: 503,
  POSTGRES_FAILED: 503,
};

export function begin(response: ServerResponse, status: number, type: string): ServerResponse {
  return response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` });
}

export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  const json = JSON.stringify(body ?? null);
  begin(response, status, 'application/json').end(json);
}

export function refuse(response: ServerResponse, status: number, message: string): void {
  sendJson(response, status, { message } satisfies Refusal);
}

export function sendError(response: ServerResponse, error: unknown): void {
  if (response.headersSent) return void response.destroy();
  if (!isOwnError(error)) return refuse(response, 500, String(error));
  const { message, code, consequence, confirmation, messages, unsettled, spared } =
    error as ConfirmationRequiredError;
  sendJson(response, STATUSES[code] ?? 500, {
    message: inOwnTerms(message),
    code,
    messages,
    unsettled,
    spared,
    consequence,
    confirmation,
  } satisfies Refusal);
}

/** Whoever uses the page has called no method, and has buttons in place of options. */
function inOwnTerms(message: string): string {
  return message
    .replace(/^Redis\w+\.\w+: (.)/, (_, first: string) => first.toUpperCase())
    .replace('Pass unlock: true', 'Choose "Unlock"')
    .replace(' Pass undo: true', ' Choose undo: true')
    .replaceAll('undo: true', '"Undo"')
    .replaceAll('undo: false', '"No undo"');
}
