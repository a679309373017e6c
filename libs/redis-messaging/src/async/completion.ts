import { isObservable, lastValueFrom } from 'rxjs';

/** Waits for what a handler returned: a value, a promise, an Observable, or a promise of one. An Observable's value is its last. */
export function whenComplete(
  result: unknown,
  done: (value: unknown) => void,
  failed: (error: unknown) => void,
): void {
  Promise.resolve(result).then((value) => {
    if (isObservable(value)) lastValueFrom(value, { defaultValue: undefined }).then(done, failed);
    else done(value);
  }, failed);
}

/** The same for a call that may also throw. Neither callback comes before this has returned. */
export function callUntilComplete(
  call: () => unknown,
  done: (value: unknown) => void,
  failed: (error: unknown) => void,
): void {
  let result: unknown;
  try {
    result = call();
  } catch (error) {
    result = Promise.reject(error);
  }
  whenComplete(result, done, failed);
}

/** The same, as a promise. An Observable is subscribed to in the caller's context. */
export function completionOf(call: () => unknown): Promise<unknown> {
  return new Promise((done, failed) => whenComplete(call(), done, failed));
}
