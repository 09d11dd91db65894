/** A displayed message: any JSON object that has a role. */
export interface Message {
  role: string;
}

/**
 * Turns the messages that are displayed into small reports for the store's `apply_report`.
 * Use one for each conversation.
 */
export class Reporter<M extends Message = Message> {
  /** @param name One that no other reporter of the conversation has ever had. Random by default. */
  constructor(name?: string);

  /**
   * Gives the report, as JSON text, that makes the stored transcript equal to `messages`.
   * It notices any change, also one that was made in place.
   *
   * @param options.unchanged Your promise that this many of the first messages are as they were at the
   *   last `report` or `resume`. They are then not looked at.
   */
  report(messages: readonly M[], options?: { unchanged?: number }): string;

  /** Takes note of what `apply_report` answered. An answer that is repeated, or is another's, is ignored. */
  acknowledge(acknowledgement: string): void;

  /** Starts from what the store's `restore` gave, so that none of it is sent again. Returns its messages. */
  resume(restored: string): M[];

  /** Forgets what the store was thought to have. Call it when the store asks for that, and report again. */
  resync(): void;
}
