import type { VNode } from 'preact';
import { Button } from '../widgets/controls.js';
import { Slot } from './slot.js';

interface Notice {
  readonly text: string;
  readonly button?: { readonly label: string; readonly onPress: () => void } | undefined;
}

const FADE_MS = 6000;
const slot = new Slot<Notice>();
let fading: number | undefined;

function show(notice?: Notice): void {
  clearTimeout(fading);
  slot.set(notice);
}

export function clearToast(): void {
  show();
}

export function sayWorking(stop: (() => void) | undefined): void {
  show({ text: 'Working…', button: stop && { label: 'Stop', onPress: stop } });
}

export function sayDone(text: string): void {
  show({ text });
  fading = window.setTimeout(clearToast, FADE_MS);
}

/** It stays until it is dismissed. */
export function sayProblem(text: string): void {
  show({ text, button: { label: 'Dismiss', onPress: clearToast } });
}

export function Toast(): VNode {
  const { text, button } = slot.use() ?? {};
  return (
    <div class="toast" role="status">
      {text}
      {button && <Button onPress={button.onPress}>{button.label}</Button>}
    </div>
  );
}
