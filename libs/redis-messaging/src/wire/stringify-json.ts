import { isRecord } from './record.js';
import { hasToJson, writeJson } from './write-json.js';

/** `JSON.stringify` recurses, so anything deeper, a cycle included, is left to `writeJson`. */
const DEEPEST = 100;
const UNSUITED = -1;

/** `JSON.stringify` that refuses, by its path, any value that would arrive as something else. */
export function stringifyJson(value: unknown, maxBytes: number, label: string = 'payload'): string {
  return roomAfter(value, maxBytes, 0) >= 0
    ? JSON.stringify(value)
    : writeJson(value, maxBytes, label);
}

/**
 * `room`, less no more than the bytes that the value's JSON will take. Negative where it doesn't
 * fit, or where `JSON.stringify` can't be trusted with it.
 */
function roomAfter(value: unknown, room: number, depth: number): number {
  switch (typeof value) {
    case 'string':
      return room - value.length - 1;
    case 'boolean':
      return room - 1;
    case 'number':
      return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? room - 1 : UNSUITED;
    case 'object':
      return value === null ? room - 1 : roomAfterObject(value, room - 1, depth + 1);
    default:
      return UNSUITED;
  }
}

function roomAfterObject(value: object, room: number, depth: number): number {
  if (depth > DEEPEST || ArrayBuffer.isView(value)) return UNSUITED;
  if (hasToJson(value)) {
    const json = value.toJSON();
    // An invalid Date gives null, and `JSON.stringify` would not call a second `toJSON`.
    if (json === null || (typeof json === 'object' && hasToJson(json))) return UNSUITED;
    return roomAfter(json, room, depth);
  }
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && room >= 0; index++) {
      room = roomAfter(value[index], room, depth);
    }
    return room;
  }
  if (!isRecord(value)) return UNSUITED;
  for (const key of Object.keys(value)) {
    const member = value[key];
    if (member !== undefined) room = roomAfter(member, room - key.length, depth);
    if (room < 0) break;
  }
  return room;
}

export { formatPath, tooLarge } from './payload-errors.js';
