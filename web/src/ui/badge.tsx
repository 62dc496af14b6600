import { CircleCheck, CircleDashed, CircleX, Clock, Info, type LucideIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Labels } from '../support/form-values.js';
import { labelPairs } from '../support/format.js';

export type Tone = 'good' | 'warn' | 'bad' | 'neutral' | 'info';

/** Each tone has its own shape, so that none depends on colour. */
export const TONE_ICONS: Record<Tone, LucideIcon> = {
  good: CircleCheck,
  warn: Clock,
  bad: CircleX,
  neutral: CircleDashed,
  info: Info,
};

export function Badge({
  tone,
  icon,
  children,
}: {
  tone: Tone;
  icon?: LucideIcon;
  children: ReactNode;
}): ReactNode {
  const Icon = icon ?? TONE_ICONS[tone];
  return (
    <span className={`badge ${tone}`}>
      <Icon />
      {children}
    </span>
  );
}

export function Chips({ items, none }: { items: string[]; none?: string }): ReactNode {
  return (
    <span className="chips">
      {items.map((item) => (
        <span className="chip" key={item} title={item}>
          {item}
        </span>
      ))}
      {items.length === 0 && <span className="muted">{none}</span>}
    </span>
  );
}

export function LabelChips({ labels, none }: { labels: Labels; none?: string }): ReactNode {
  return <Chips items={labelPairs(labels)} none={none} />;
}
