// Numbers and times for a person.

const decimals = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/** @param {number} amount */
export function number(amount) {
  return decimals.format(amount);
}

/** For a mean, whose last digits say nothing. @param {number} amount */
export function roughly(amount) {
  return number(Number(amount.toFixed(amount < 1 ? 2 : amount < 10 ? 1 : 0)));
}

/** Such as 40K. @param {number} amount */
export function shortNumber(amount) {
  return amount.toLocaleString("en", { notation: "compact" });
}

/** @param {number} amount @param {string} noun */
export function counted(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** How long ago, in its largest unit. @param {string} time */
export function age(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes < 1) return "<1 min";
  if (minutes < 120) return `${minutes} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

/** @param {number} ms */
export function clock(ms, withSeconds = true) {
  return new Date(ms).toTimeString().slice(0, withSeconds ? 8 : 5);
}

/** @param {number} ms */
export function day(ms) {
  return new Date(ms).toLocaleDateString("en", { month: "short", day: "numeric" });
}
