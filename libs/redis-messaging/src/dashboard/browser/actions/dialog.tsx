import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Button } from '../widgets/controls.js';
import { Slot } from './slot.js';

export type Answers = Record<string, string>;

export interface Field {
  readonly name: string;
  readonly label: string;
  readonly example?: string;
  readonly isOptional?: boolean;
}

export interface Question {
  /** The heading, and the label of the button that agrees, unless there are `choices`. */
  readonly verb: string;
  readonly text: string;
  readonly destroys?: boolean | undefined;
  /** The labels of its buttons. The answers have the one that was pressed as `choice`, unless that is the verb. */
  readonly choices?: readonly string[] | undefined;
  readonly fields?: readonly Field[] | undefined;
  /** What the fields start with. */
  readonly answers?: Answers | undefined;
  /** What was wrong with those answers. */
  readonly problem?: string | undefined;
}

interface Asked extends Question {
  readonly id: number;
  readonly settle: (answers: Answers | undefined) => void;
}

const slot = new Slot<Asked>();
let asked = 0;
let turn: Promise<unknown> = Promise.resolve();

/**
 * Resolves to the answers, or to `undefined` where the user cancels or is no longer at `place`.
 * Questions take turns, so that a slow count never replaces the one that is being read.
 */
export function ask(question: Question, place: string): Promise<Answers | undefined> {
  const answered = turn.then(async () => {
    if (location.hash !== place) return undefined;
    const answers = await new Promise<Answers | undefined>((settle) =>
      slot.set({ ...question, id: ++asked, settle }),
    );
    slot.set(undefined);
    return answers;
  });
  turn = answered;
  return answered;
}

export function Dialogs(): VNode | undefined {
  const question = slot.use();
  return question && <Dialog key={question.id} {...question} />;
}

/** Cancel has the focus, unless a field takes it. */
function Dialog({
  verb,
  text,
  destroys,
  choices = [verb],
  fields,
  answers,
  problem,
  settle,
}: Asked): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const agreed = useRef<Answers | undefined>(undefined);
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => {
    dialog.current?.showModal();
    addEventListener('hashchange', close);
    return () => removeEventListener('hashchange', close);
  }, []);

  return (
    <dialog
      ref={dialog}
      aria-labelledby="verb"
      aria-describedby="question"
      onClose={() => settle(agreed.current)}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          agreed.current = Object.fromEntries(
            new FormData(event.currentTarget, event.submitter),
          ) as Answers;
          close();
        }}
      >
        <h2 id="verb">{verb}</h2>
        <p id="question">{text}</p>
        {fields?.map(({ name, label, example, isOptional }) => (
          <label key={name}>
            {label}
            <input
              name={name}
              defaultValue={answers?.[name]}
              placeholder={example}
              required={!isOptional}
              autocomplete="off"
              spellcheck={false}
            />
          </label>
        ))}
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <footer>
          <Button onPress={close}>Cancel</Button>
          {choices.map((label) => (
            <button
              key={label}
              name={label === verb ? undefined : 'choice'}
              value={label}
              class={destroys ? 'destroy' : 'primary'}
              // A dialog can open under the pointer between the two clicks of a double click.
              onClick={(event) => event.detail > 1 && event.preventDefault()}
            >
              {label}
            </button>
          ))}
        </footer>
      </form>
    </dialog>
  );
}
