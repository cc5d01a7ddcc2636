// Functions whose names mean something in the formats that they are exported to.

__attribute__((noipa)) int inner(int n) __asm__("\"</script><script>document.title=1</script>\"");
__attribute__((noipa)) int outer(int n) __asm__("\"a;b 'c' <!-- é\"");

int inner(int n) { return n + 1; }
int outer(int n) { return 2 * inner(n); }

int main(void) { return outer(1) != 4; }
