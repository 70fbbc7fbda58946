// Web storage, which throws where the browser blocks it or it is full. The page then just forgets.

export function recall(area, name) {
  try {
    return window[area].getItem(`agui.${name}`);
  } catch {
    return null;
  }
}

export function remember(area, name, value) {
  try {
    window[area].removeItem(`agui.${name}`); // An old value must not stand for one that does not fit.
    window[area].setItem(`agui.${name}`, value);
  } catch {
    // See above.
  }
}
