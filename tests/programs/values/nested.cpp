// A small type with 20^9 paths to its innermost member. Only for clang: g++ follows every path.

template <class Inner>
union Level {
  Inner a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t;
};

struct Level0 {
  long first, second, third;
};

using Level9 = Level<Level<Level<Level<Level<Level<Level<Level<Level<Level0>>>>>>>>>;

int take(Level9 nested, int count) { return count + sizeof nested; }

Level9 value;

int main() { return take(value, 3) != 27; }
