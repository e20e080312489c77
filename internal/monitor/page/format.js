const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const briefPercent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const rate = (perSecond) => (perSecond < 10 ? brief(Math.round(perSecond * 10) / 10) : whole(perSecond));
export const duplicateShare = (rates) => (rates.in > 0 ? rates.duplicates / rates.in : 0);

// counted writes "1 record" or "2,000 records".
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function age(seconds) {
  if (seconds < 1) return "now";
  if (seconds < 120) return `${Math.floor(seconds)} s ago`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ago`;
  return `${Math.floor(seconds / 3600)} h ago`;
}
