// A library when built with -DVERSION=N, and else a program that calls it.

#ifdef VERSION
int version(void) { return VERSION; }
#else
int version(void);
int main(void) { return version() == 0; }
#endif
