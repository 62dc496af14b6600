/** How one kind of trouble is spoken of, and what can explain it. */
export interface Trouble {
  /** What its subjects are called when they are counted. */
  noun: string;
  /** What is said of one subject, and of several. */
  one: string;
  many: string;
  /** What is said of one subject once it is over. */
  past: string;
  /** Comes before the time when it began. */
  since: string;
  /** Whether it means that nothing was heard, so that it can explain the silence of the subject's children. */
  isSilence: boolean;
  /** Whether being cut off can cause it, so that a parent's outage can explain it. */
  comesOfSilence: boolean;
}
