// Buying once, however often the button is clicked and whatever becomes of the answer.
import { onClick, request, setText, sleep, toast, userId } from './page.js';

/** How long a button shows that it has worked, and takes no click. */
const CONFIRMATION_MS = 1500;

/**
 * A purchase keeps its `Idempotency-Key` until the shop has confirmed it, through reloads too. So
 * with no answer, the next click asks for the same order. Each tab has its own `sessionStorage`, so
 * a purchase in another tab is another order.
 */
export function sellWith(button, checkout, onPlaced) {
  const label = button.querySelector('b');
  const offer = label.textContent;
  const purchase = JSON.stringify([userId, checkout]);
  const rest = () => setText(label, sessionStorage[purchase] ? 'Try again' : offer);
  rest();

  onClick(button, async () => {
    sessionStorage[purchase] ??= crypto.randomUUID();
    setText(label, 'Ordering…');
    try {
      const headers = { 'idempotency-key': sessionStorage[purchase] };
      const { id } = await request('POST', '/orders', { body: checkout, headers });
      sessionStorage.removeItem(purchase);
      onPlaced?.(id);
      setText(label, 'Ordered ✓');
      toast(`${checkout.item} is ordered.`);
      await sleep(CONFIRMATION_MS);
    } catch (error) {
      toast(`${error.message} Your order is not confirmed. Try again: you pay only once.`);
    }
    rest();
  });
}
