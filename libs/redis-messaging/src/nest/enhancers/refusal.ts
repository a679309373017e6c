import { inspect } from 'node:util';
import { HttpException, HttpStatus } from '@nestjs/common';

/** These two blame the moment and not the message. */
const PASSING: readonly number[] = [HttpStatus.REQUEST_TIMEOUT, HttpStatus.TOO_MANY_REQUESTS];

/** Whether an error is how Nest's guards and pipes say no, and not a fault that may pass. */
export function isHttpRefusal(error: unknown): error is HttpException {
  if (!(error instanceof HttpException)) return false;
  const status = error.getStatus();
  return status >= 400 && status < 500 && !PASSING.includes(status);
}

/** ValidationPipe names the failing fields in the response. Its message is only "Bad Request". */
export function reasonsOf(refusal: HttpException): string {
  const response = refusal.getResponse();
  if (typeof response === 'string') return response;
  const {
    statusCode: _code,
    error: _title,
    message,
    ...rest
  } = response as Record<string, unknown>;
  const reasons = [message ?? [], Object.keys(rest).length > 0 ? rest : []].flat();
  return reasons.map(asText).join('; ') || refusal.message;
}

function asText(reason: unknown): string {
  return typeof reason === 'string' ? reason : inspect(reason, { depth: 5, breakLength: Infinity });
}
