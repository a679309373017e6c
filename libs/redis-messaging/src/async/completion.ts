import { isObservable, lastValueFrom } from 'rxjs';

/** Waits for what a handler returned: a value, a promise, an Observable, or a promise of one. */
export function whenComplete(
  result: unknown,
  done: () => void,
  failed: (error: unknown) => void,
): void {
  Promise.resolve(result).then((value) => {
    if (isObservable(value)) lastValueFrom(value, { defaultValue: undefined }).then(done, failed);
    else done();
  }, failed);
}

/** The same for a call that may also throw. Neither callback comes before this has returned. */
export function callUntilComplete(
  call: () => unknown,
  done: () => void,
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
