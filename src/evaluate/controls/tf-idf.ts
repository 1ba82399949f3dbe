// Texts as sparse vectors, as scikit-learn's TfidfVectorizer(sublinear_tf=True) makes them.
import { at } from "../../support/lists.js";

const WORD = /[\p{L}\p{N}_]{2,}/gu;

export interface SparseVector {
  columns: Int32Array;
  values: Float32Array;
}

export class TfIdf {
  private readonly columns = new Map<string, number>();
  /** For each column, how many training texts have its word. */
  private readonly texts: number[] = [];
  private total = 0;

  get width(): number {
    return this.texts.length;
  }

  /** A text's word counts. Words that no training text has are left out. */
  counts(text: string): SparseVector {
    const counts = new Map<number, number>();
    for (const word of text.toLowerCase().match(WORD) ?? []) {
      const column = this.columns.get(word);
      if (column !== undefined) counts.set(column, (counts.get(column) ?? 0) + 1);
    }
    return { columns: Int32Array.from(counts.keys()), values: Float32Array.from(counts.values()) };
  }

  /** Takes in a training text, and gives its counts. */
  add(text: string): SparseVector {
    for (const word of new Set(text.toLowerCase().match(WORD))) {
      const column = this.columns.get(word) ?? this.width;
      // A copy, since V8 would keep the whole text alive for a slice of it.
      if (column === this.width) this.columns.set(Buffer.from(word).toString(), column);
      this.texts[column] = (this.texts[column] ?? 0) + 1;
    }
    this.total++;
    return this.counts(text);
  }

  /** Of length 1. Call it once all training texts are in. */
  weigh({ columns, values }: SparseVector): SparseVector {
    const rarity = (column: number): number => 1 + Math.log((1 + this.total) / (1 + at(this.texts, column)));
    const weights = values.map((times, place) => (1 + Math.log(times)) * rarity(at(columns, place)));
    const length = Math.sqrt(weights.reduce((total, weight) => total + weight ** 2, 0));
    return { columns, values: weights.map((weight) => weight / length) };
  }
}
