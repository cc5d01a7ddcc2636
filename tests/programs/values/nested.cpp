// A small type with 20^9 paths to its innermost member.

#define LEVEL(outer, inner)                                           \
  union outer {                                                       \
    inner a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t; \
  }

struct Level0 {
  long first, second, third;
};
LEVEL(Level1, Level0);
LEVEL(Level2, Level1);
LEVEL(Level3, Level2);
LEVEL(Level4, Level3);
LEVEL(Level5, Level4);
LEVEL(Level6, Level5);
LEVEL(Level7, Level6);
LEVEL(Level8, Level7);
LEVEL(Level9, Level8);

int take(Level9 nested, int count) { return count + sizeof nested; }

Level9 value;

int main() { return take(value, 3) != 27; }
