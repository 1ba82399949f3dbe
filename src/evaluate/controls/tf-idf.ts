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
  private readonly documentFrequency: number[] = [];
  private documents = 0;

  get width(): number {
    return this.documentFrequency.length;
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
      this.documentFrequency[column] = (this.documentFrequency[column] ?? 0) + 1;
    }
    this.documents++;
    return this.counts(text);
  }

  /** Gives a vector of length 1. Call only after all training texts have been added. */
  weigh({ columns, values }: SparseVector): SparseVector {
    const idf = (column: number): number =>
      1 + Math.log((1 + this.documents) / (1 + at(this.documentFrequency, column)));
    const weights = values.map((times, index) => (1 + Math.log(times)) * idf(at(columns, index)));
    const length = Math.sqrt(weights.reduce((total, weight) => total + weight ** 2, 0));
    return { columns, values: weights.map((weight) => weight / length) };
  }
}
