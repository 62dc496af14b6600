import { CircleAlert, CircleCheck } from 'lucide-react';
import { type ReactNode, useSyncExternalStore } from 'react';

const SHOWN_MS = { good: 4000, bad: 12_000 };

const listeners = new Set<() => void>();
let shown: { text: string; tone: keyof typeof SHOWN_MS } | undefined;
let timer: number | undefined;

function show(next: typeof shown): void {
  shown = next;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function toast(text: string, tone: keyof typeof SHOWN_MS = 'good'): void {
  show({ text, tone });
  clearTimeout(timer);
  timer = window.setTimeout(() => show(undefined), SHOWN_MS[tone]);
}

export function Toasts(): ReactNode {
  const current = useSyncExternalStore(subscribe, () => shown);
  return (
    <div aria-live="polite">
      {current && (
        <p className={`toast ${current.tone}`}>
          {current.tone === 'good' ? <CircleCheck /> : <CircleAlert />}
          {current.text}
        </p>
      )}
    </div>
  );
}
